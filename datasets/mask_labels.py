"""Making one set of classes out of masks, which have numbers, and clicks, which have labels."""

from collections.abc import Collection, Mapping
from pathlib import Path

from boxnet.annotations import Annotation, class_order
from boxnet.annotations.clicks import DEFAULT_LABEL, label_key, tidy_label
from boxnet.errors import BoxNetError
from boxnet.imaging.notices import some


def shared_labels(
    folder: Path, numbers: Mapping[str, int | None], names: Mapping[int, str], clicked: Collection[str]
) -> dict[str, str]:
    """The label that each class of the masks takes beside clicks.

    Args:
        folder: of the masks.
        numbers: each label that was traced in them, and its class number. Masks of ids have None.
        names: what the masks' own files call each number.
        clicked: the labels in the clicks files.
    """
    order = class_order(clicked)
    spelling = {label_key(label): label for label in order}
    named = {label: tidy_label(names.get(number or 0, "")) for label, number in numbers.items()}
    shared = {label: spelling.get(label_key(name), name) for label, name in named.items() if name}
    shared |= {label: label for label in numbers if label in clicked}
    if len(numbers) == len(order) == 1 and (not shared or order == [DEFAULT_LABEL]):
        return dict.fromkeys(numbers, order[0])
    unmatched = set(order) - set(shared.values())
    is_alphabetical = all(numbers[label] == order.index(name) + 1 for label, name in shared.items() if name in order)
    for label, number in numbers.items():
        if label in shared:
            continue
        if number is None:
            raise BoxNetError(
                f"{folder}: its masks hold ids, which do not say which clicked label ({some(order)}) an object has; "
                "give masks of classes, with --mask-kind classes"
            )
        if not unmatched:
            shared[label] = label
        elif is_alphabetical and number <= len(order) and order[number - 1] in unmatched:
            shared[label] = order[number - 1]
        else:
            raise BoxNetError(
                f"{folder}: nothing says whether its class {number} is a clicked label ({some(order)}); "
                f'put a labels.json there that names each class, as in {{"{number}": "{order[0]}"}}'
            )
    return shared


def relabelled(traced: Annotation, labels: Mapping[str, str], clicks: Annotation | None) -> Annotation:
    """A traced mask under its shared ``labels``, with the objects in ``clicks`` whose class no mask holds."""
    objects = [shape.model_copy(update={"label": labels[shape.label]}) for shape in traced.objects]
    objects += [
        shape if shape.group is None else shape.replace(group=f"clicked {instance}")
        for shape, instance in (zip(clicks.objects, clicks.instance_ids(), strict=True) if clicks else ())
        if shape.label not in labels.values() and not shape.rejected
    ]
    return traced.replace(objects=objects)
