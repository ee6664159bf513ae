"""Other ways from a box to a mask: SAM 2.1 and GrabCut. Each is given the true upright box and its centre."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cv2
import numpy as np

from boxnet.annotations.contours import cut_out

SAM = "facebook/sam2.1-hiera-tiny"
_SIDE = 1024
_MEAN, _STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


class Sam:
    """SAM 2.1 tiny through ``transformers``, in its stock float32."""

    def __init__(self, device: str = "cpu") -> None:
        from transformers import Sam2Model

        self.model, self.device = Sam2Model.from_pretrained(SAM).eval().to(device), device  # type: ignore[arg-type]
        self.model.requires_grad_(False)

    def __call__(self, picture: np.ndarray, boxes: np.ndarray, centres: np.ndarray) -> Iterator[np.ndarray]:
        """A mask for each box (left, top, right, bottom) of an RGB picture, which is encoded once."""
        import torch

        features, size = self._encoded(picture), picture.shape[1::-1]
        for first in range(0, len(boxes), 4):
            points = self._prompt(centres[first : first + 4], size, 1, 2)
            sides = torch.ones(points.shape[:3], dtype=torch.long, device=self.device)
            logits = self._decoded(features, self._prompt(boxes[first : first + 4], size, 4), points, sides)
            yield from (cv2.resize(each, size) > 0 for each in logits[:, 0].cpu().numpy())

    def session(self, picture: np.ndarray) -> Callable[..., tuple[np.ndarray, Any]]:
        """A function from a box, points, their sides (1 for inside) and its last logits to a mask and new logits."""
        import torch

        features, size = self._encoded(picture), picture.shape[1::-1]

        def segment(box: np.ndarray, points: np.ndarray, sides: list[int], last: Any) -> tuple[np.ndarray, Any]:
            prompt = self._prompt(box, size, 4), self._prompt(points, size, len(points), 2)
            logits = self._decoded(features, *prompt, torch.tensor([[sides]], device=self.device), last)
            return cv2.resize(logits[0, 0].cpu().numpy(), size) > 0, logits.clamp(-32, 32)

        return segment

    def _encoded(self, picture: np.ndarray) -> Any:
        import torch

        pixels = (cv2.resize(picture, (_SIDE, _SIDE)).astype(np.float32) / 255 - _MEAN) / _STD
        return self.model.get_image_embeddings(torch.from_numpy(pixels).permute(2, 0, 1)[None].to(self.device))

    def _prompt(self, points: np.ndarray, size: tuple[int, ...], *shape: int) -> Any:
        import torch

        scaled = (points.reshape(-1, 2) + 0.5) * _SIDE / size
        return torch.tensor(scaled, dtype=torch.float32, device=self.device).reshape(1, -1, *shape)

    def _decoded(self, features: Any, boxes: Any, points: Any, sides: Any, last: Any = None) -> Any:
        prompts = {"input_boxes": boxes, "input_points": points, "input_labels": sides, "input_masks": last}
        return self.model(image_embeddings=features, multimask_output=False, **prompts).pred_masks[0]


def grabcut(picture: np.ndarray, boxes: np.ndarray, centres: np.ndarray) -> Iterator[np.ndarray]:
    """OpenCV's GrabCut, three rounds, on each box with a margin of half its size, reduced to 128 pixels at most."""
    for box, centre in zip(boxes, centres, strict=True):
        low, high = np.round(box.reshape(2, 2) + 0.5).astype(int)
        start = np.maximum(low - (high - low) // 2 - 2, 0)
        stop = np.minimum(high + (high - low) // 2 + 2, picture.shape[1::-1])
        window = np.s_[start[1] : stop[1], start[0] : stop[0]]
        state = np.full(picture.shape[:2], cv2.GC_BGD, np.uint8)
        state[low[1] : high[1], low[0] : high[0]] = cv2.GC_PR_FGD
        cv2.circle(state, centre.round().astype(int).tolist(), int((high - low).min() // 10), (cv2.GC_FGD,), -1)
        size = np.maximum((stop - start) * min(128 / (stop - start).max(), 1), 2).astype(int).tolist()
        small = cv2.resize(state[window], size, interpolation=cv2.INTER_NEAREST_EXACT)
        if min((small == cv2.GC_BGD).sum(), (small != cv2.GC_BGD).sum()) >= 5:
            crop = cv2.resize(picture[window], size, interpolation=cv2.INTER_AREA)
            cv2.grabCut(crop, small, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), 3, cv2.GC_INIT_WITH_MASK)
        mask = np.zeros(picture.shape[:2], bool)
        mask[window] = cv2.resize((small & 1).astype(np.float32), (stop - start).tolist()) > 0.5
        yield mask


def prompts(truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The box of each of a mask's objects, and its pixel nearest to its centre of mass."""
    boxes, centres = [], []
    for _, _, mask, origin in cut_out(truth[None]):
        pixels = np.argwhere(mask)[:, ::-1] + origin
        boxes.append([*pixels.min(0) - 0.5, *pixels.max(0) + 0.5])
        centres.append(pixels[np.linalg.norm(pixels - pixels.mean(0), axis=1).argmin()])
    return np.array(boxes), np.array(centres, float)


def stacked(masks: Sequence[np.ndarray]) -> np.ndarray:
    """Masks as ids, with the smaller on top."""
    ids = np.zeros(masks[0].shape, np.int32)
    for number in np.argsort([-mask.sum() for mask in masks]):
        ids[masks[number]] = number + 1
    return ids
