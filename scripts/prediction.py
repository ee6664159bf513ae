"""Prediction as users run it: with a report."""

from collections.abc import Sequence

from boxnet.imaging import stem
from boxnet.inference import prediction
from boxnet.outputs.summary import Summary
from boxnet.scripts.report.prediction import report_prediction


class Predictor(prediction.Predictor):
    """Segments a folder of images, and writes ``report.html`` beside their masks. Trained bundles name this class."""

    def conclude(self, summary: Summary, problems: Sequence[str]) -> None:
        paths = {stem(path): path for path in self.paths}
        settings = {"model": self.model.fingerprint, "spacing": self.spacing, "channels": self.channels}
        given = {name: value for name, value in settings.items() if value}
        report_prediction(self.results, summary, paths, self.open, problems, given)
