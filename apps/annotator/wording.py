"""What the panel says, as Qt's rich text."""

from collections import Counter
from html import escape

from boxnet.annotations import Shape
from boxnet.apps.annotator.session import Session
from boxnet.apps.annotator.state import Tool
from boxnet.apps.edits import are_extremes
from boxnet.apps.rounds import Progress
from boxnet.apps.store import is_finished

NOT_FLAT = "Objects are clicked on slices. Go back to napari's 2D view, with no grid and the axes in order."
REPEATING = ("Left", "Right", "Ctrl+Z", "Ctrl+Shift+Z")  # the keys that act again while held down
BUTTONS = {
    "C": "Complete (C)",
    "Shift+C": "Complete (⇧C)",
    "T": "Train (T)",
    "Shift+T": "Cancel (⇧T)",
    "U": "Next (U)",
    "Shift+A": "Accept all (⇧A)",
    "Shift+X": "Reject all (⇧X)",
}
TOOLS: dict[Tool, tuple[str, str]] = {
    "six": ("Six clicks", "Q"),
    "solid": ("Solid", "V"),
    "spine": ("Spine", "W"),
    "edge": ("Edge", "E"),
    "inside": ("Inside", "I"),
    "outside": ("Outside", "O"),
    "brush": ("Brush", "D"),
    "eraser": ("Eraser", "F"),
    "polygon": ("Polygon", "G"),
    "hole": ("Hole", "H"),
    "split": ("Split", "K"),
    "merge": ("Merge", "M"),
    "accept": ("Accept", "A"),
    "reject": ("Reject", "X"),
}
PROMPTS = {
    "spine": "click along the middle of a long object, from tip to tip. Then press Enter.",
    "polygon": "click all round the object. Then press Enter.",
    "edge": "click where an outline should pass.",
    "inside": "click a place that the nearest outline should hold.",
    "outside": "click a place that an outline should leave out.",
    "brush": "drag from an object to add to it, or elsewhere to paint a new one. [ and ] set the size.",
    "eraser": "drag over an object to take from it. [ and ] set the size.",
    "split": "click both ends of a line across the object.",
    "merge": "click one object, then the other.",
    "accept": "click a dotted outline that is right.",
    "reject": "click a dotted outline where there is no object.",
}
SHOWN_SCORES = 5
LEVEL = 0.01  # of object Dice: a round that gains less has not helped


def status(session: Session) -> str:
    """How much is done, in all the images and in the open one."""
    progress = Counter(session.progress.copy().values())
    others = "".join(f", {progress[state]} {state}" for state in ("started", "unreadable") if progress[state])
    lines = [f"Images: {progress['complete']} of {len(session.images)} complete{others}"]
    if editor := session.editor:
        annotation, depth = editor.annotation, editor.file.depth
        done = annotation.is_complete(editor.slice)
        mark = '<b style="color: #3ddc84">complete</b>' if done else '<b style="color: #ffb13d">not complete</b>'
        if depth > 1:
            lines.append(
                f"Slices: {depth if is_finished(annotation, depth) else len(annotation.slices)} of {depth} complete"
            )
        lines.append(f"{f'Slice {editor.slice}' if depth > 1 else 'This image'} is {mark}")
        if regions := len(annotation.regions_on(editor.slice)):
            lines.append(f"Complete regions here: {regions}")
    if session.reviewing is not None:
        reason = escape(session.places[session.reviewing].reason)
        lines.append(f"Review {session.reviewing + 1} of {len(session.places)}: {reason}")
    return "<br>".join(lines)


def next_step(session: Session, *, is_training: bool) -> tuple[str, str]:
    """What to do next in the loop, and the key of the button for it, if there is one."""
    if (editor := session.editor) is None:
        return "Press <b>Next</b> for another image.", "U"
    annotation, is_volume, has_model = editor.annotation, editor.file.depth > 1, session.loop.model is not None
    is_done, waiting = is_finished(annotation, editor.file.depth), len(editor.offered)
    complete = "Shift+C" if is_volume or editor.file.is_slide else "C"
    if session.is_seeking:
        return "Finding the image where clicks will help most…", ""
    if session.advice and session.advice.is_predicting:
        return "The model is looking for objects…", ""
    if is_done or (editor.file.is_slide and annotation.regions and not waiting):
        left = f" {waiting} dotted {'outline counts' if waiting == 1 else 'outlines count'} as background."
        note = left if waiting and is_done else ""
        if session.has_news and not is_training:
            return f"Press <b>Train</b>. You can go on clicking while it runs.{note}", "T"
        if session.unfinished:
            return f"Press <b>Next</b> for the image where clicks will help most.{note}", "U"
        return "Every image is complete." + (" Wait for the model." if is_training else note), ""
    if waiting and is_volume and not any(editor.slice in figure.sections for figure in editor.offered):
        return f"The model proposes {waiting} on other slices. Step there with ← and →, or right-click a side view.", ""
    if waiting:
        return (
            f"The model proposes {waiting} (dotted). <b>Reject</b> those that are no object, "
            "correct the others, then <b>Accept all</b>."
        ), "Shift+A"
    if editor.file.is_slide:
        return "Zoom in, and click every object in one place. Then mark it as a complete region with <b>R</b>.", ""
    if is_volume and not annotation.objects and editor.tool != "solid":
        return "Right-click an object to see it in all three planes. Then choose <b>Solid</b>.", ""
    if not annotation.objects:
        return f"Click every object in this {'volume' if is_volume else 'image'}, as it says under the tools.", ""
    missing = "Click what the model missed" if has_model else "Click the other objects"
    region = "" if is_volume else " Too many? Finish a part, and mark it with <b>R</b>."
    if annotation.regions or annotation.slices:
        if session.has_news and not is_training:
            return f"{missing}, or press <b>Train</b> to learn from what is complete.", "T"
        region = ""
    return f"{missing}, then press <b>Complete</b>.{region}", complete


def training(session: Session, progress: Progress | None) -> str:
    """How far the training is, or else how well the earlier models did on images that were new to them."""
    if progress:
        return f"Training: {escape(progress.stage.lower())}, {progress.fraction:.0%}"
    if not (scores := session.loop.scores):
        return "The next round will score this model." if session.loop.model else "No model yet."
    figures = " → ".join(f"{score.dice:.2f}" for score in scores[-SHOWN_SCORES:])
    is_level = len(scores) > 2 and max(each.dice for each in scores[-2:]) < max(e.dice for e in scores[:-2]) + LEVEL
    return f"Dice on new images: <b>{figures}</b>" + "<br>It has stopped rising, so you can stop." * is_level


def prompt(session: Session) -> str:
    """What the next click is for."""
    editor = session.editing()
    draft, last = editor.draft_in(editor.plane(editor.state.draft.axis)), editor.selection
    if draft.region:
        return "<b>Region:</b> click two opposite corners, or all round it. Then press R."
    if draft.width_of is not None:
        return "<b>Spine:</b> click once on the object's edge, to give its width."
    if draft.tool in PROMPTS:
        return f"<b>{TOOLS[draft.tool][0]}:</b> {PROMPTS[draft.tool]}"
    if isinstance(last, Shape) and last.clicks and last.drawn_box.excess(last.drawn_box.centre) > 0:
        return alert("The first two clicks of this object are outside its box. Drag them in, or delete it.")
    if isinstance(last, Shape) and last.extremes:
        if not are_extremes(last.extremes, editor.file.depth):
            return alert("These six points are not one at each end of each axis. Drag them, or press Ctrl+Z.")
        if draft.is_solid:
            return "To correct this solid, choose <b>Six clicks</b> and click it on any slice. Or click the next solid."
        return "<b>Cross-section, click 1 of 6:</b> near the centre of this solid, on any slice of any view."
    if draft.is_solid:
        where = "an end of the object. Click both its ends in x, in y and through the slices, in any view."
        return f"<b>Solid, click {len(draft.points) + 1} of 6:</b> {where}"
    step = (
        "near the object's centre.",
        "near the centre again, further along the object's length.",
        "an extreme point, where a line of the cross-hair just touches the object.",
    )[min(len(draft.points), 2)]
    if draft.tool == "hole":
        return f"<b>Hole, click {len(draft.points) + 1} of 6:</b> {step.replace('object', 'hole')}"
    return f"<b>{'Click' if draft.part_of is None else 'New part, click'} {len(draft.points) + 1} of 6:</b> {step}"


def classes(session: Session) -> str:
    """Each class with its key and its count, as a link that holds its position."""
    counts, lines = session.counts(), []
    for n, (label, colour) in enumerate(session.colours.items()):
        name = f"{'●' if label == session.label else '○'} {escape(label)}{f' ({n + 1})' * (n < 9)}"
        lines.append(f'<a href="{n}" style="color: {colour}; text-decoration: none">{name}</a>: {counts[label]} here')
    return "<br>".join(lines)


def alert(message: str) -> str:
    """Why something was refused."""
    return f'<b style="color: #ff6b6b">{escape(message)}</b>'.replace("\n", "<br>")


def keys(session: Session) -> str:
    """The keys that apply to the open image."""
    volume = bool(session.image and session.image.is_volume)
    rows = [
        ("Ctrl+Z", "undo; with Shift, redo", True),
        ("A X", "accept, reject what you point at", session.loop.model),
        ("Right-click", "select, and move the planes" if volume else "select", True),
        ("← →", "step the plane that you point at", volume),
        ("Drag", "pan, or move a dot", True),
        ("Right-drag", "window and level", True),
        ("Esc", "drop these clicks", True),
        ("Delete", "the selection; with Shift, all parts", True),
        ("1–9", "class of the next objects", True),
        ("L", "give it to the selection", True),
        ("P", "add a part to the selection", True),
        ("R", "mark a complete region", True),
        ("C", "only this slice is complete", volume),
        ("B N", "previous, next image by name", True),
        ("S", "look for objects in view", session.loop.model and not volume),
        ("J", "review; with Shift, back", session.places),
    ]
    cells = "".join(f"<tr><td><nobr><b>{key}</b>&nbsp;</nobr></td><td>{text}</td></tr>" for key, text, on in rows if on)
    return f"<table>{cells}</table>"
