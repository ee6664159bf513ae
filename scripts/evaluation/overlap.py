"""How the objects of two masks overlap, and the counts that every overlap metric is a ratio of."""

from dataclasses import dataclass

import numpy as np

type Tally = dict[str, float]  # counts that add up over images


def runs(truth: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two ids and the length of each run of pixels in which neither changes. Runs are far fewer than pixels."""
    t, p = truth.ravel(), predicted.ravel()
    starts = np.flatnonzero(np.r_[True, (t[1:] != t[:-1]) | (p[1:] != p[:-1])])
    return t[starts], p[starts], np.diff(starts, append=t.size)


def outside_void(ids: np.ndarray, void: np.ndarray, truth: np.ndarray, lengths: np.ndarray | None = None) -> np.ndarray:
    """Predicted ids of pixels or runs, less the void, and less objects that lie mostly there and touch no truth."""

    def pixels(where: np.ndarray) -> np.ndarray:
        return np.bincount(ids[where], None if lengths is None else lengths[where], ids.max() + 1)

    return np.where(void | ((pixels(void) > pixels(~void)) & (pixels(truth > 0) == 0))[ids], 0, ids)


@dataclass(frozen=True, eq=False)
class Overlap:
    """A sparse table of shared pixels. Objects are numbered from 0, in the order of their ids.

    Attributes:
        true_area: of each true object.
        predicted_area: of each predicted object.
        true: the true object of each overlapping pair.
        predicted: its predicted object.
        shared: the pixels that the two share.
    """

    true_area: np.ndarray
    predicted_area: np.ndarray
    true: np.ndarray
    predicted: np.ndarray
    shared: np.ndarray

    @classmethod
    def of(cls, truth: np.ndarray, predicted: np.ndarray) -> Overlap:
        """The table of two arrays of ids, with 0 for background."""
        if truth.shape != predicted.shape:
            raise ValueError(f"shapes differ: {truth.shape} and {predicted.shape}")
        return cls.of_runs(*runs(truth, predicted))

    @classmethod
    def of_runs(cls, truth: np.ndarray, predicted: np.ndarray, lengths: np.ndarray) -> Overlap:
        """The table of stretches of pixels, each with one true id, one predicted id and its length."""
        rows, columns = (np.unique(np.pad(ids, (0, 1)), return_inverse=True)[1][:-1] for ids in (truth, predicted))
        both, width = (rows > 0) & (columns > 0), columns.max() + 1
        pairs, pair = np.unique(rows[both] * width + columns[both], return_inverse=True)
        areas = np.bincount(rows, lengths)[1:], np.bincount(columns, lengths)[1:]
        return cls(*areas, pairs // width - 1, pairs % width - 1, np.bincount(pair, lengths[both]))

    @property
    def union(self) -> np.ndarray:
        """The pixels in either object of each pair."""
        return self.true_area[self.true] + self.predicted_area[self.predicted] - self.shared

    def flipped(self) -> Overlap:
        """The same table with truth and prediction exchanged."""
        return Overlap(self.predicted_area, self.true_area, self.predicted, self.true, self.shared)

    def best(self, merit: np.ndarray) -> np.ndarray:
        """The pair of most ``merit`` for each true object that has any. Ties go to the lowest predicted id."""
        order = np.lexsort((self.predicted, -merit, self.true))
        return order[np.unique(self.true[order], return_index=True)[1]]

    def credit(self, values: np.ndarray) -> np.ndarray:
        """Each true object's area, times the value of the pair in which it shares most: object Dice's numerator."""
        pairs = self.best(self.shared)
        return np.bincount(self.true[pairs], values[pairs], len(self.true_area)) * self.true_area

    def tally(self) -> Tally:
        """The counts behind the pixel, object, GlaS, panoptic and Jaccard figures."""
        union, flipped = self.union, self.flipped()
        iou, dice = self.shared / union, 2 * self.shared / (union + self.shared)
        fits, claims = self.best(iou), flipped.best(self.shared)
        unfitted = np.delete(self.true_area, self.true[fits]), np.delete(self.predicted_area, self.predicted[fits])
        counts = {
            "true_objects": len(self.true_area),
            "predicted_objects": len(self.predicted_area),
            "true_area": self.true_area.sum(),
            "predicted_area": self.predicted_area.sum(),
            "shared": self.shared.sum(),
            "best_iou": iou[fits].sum(),
            "found": (iou > 0.5).sum(),
            "found_iou": iou[iou > 0.5].sum(),
            "glas_found": (2 * self.shared > self.true_area[self.true])[claims].sum(),
            "true_dice": self.credit(dice).sum(),
            "predicted_dice": flipped.credit(dice).sum(),
            "aji_shared": self.shared[fits].sum(),
            "aji_union": union[fits].sum() + sum(area.sum() for area in unfitted),
        }
        return {name: float(count) for name, count in counts.items()}
