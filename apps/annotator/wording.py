"""What the panel says, as Qt's rich text."""

from collections import Counter
from html import escape

from boxnet.annotations import Shape
from boxnet.apps.annotator.session import Session
from boxnet.apps.store import is_finished

NOT_FLAT = "Objects are clicked on slices. Go back to napari's 2D view, with no grid and the axes in order."
NO_MODEL = "That needs a trained model: start with --run."
REPEATING = ("Left", "Right", "Ctrl+Z", "Ctrl+Shift+Z")  # the keys that act again while held down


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
    if session.advice and session.advice.is_predicting:
        lines.append("The model is looking for objects…")
    if session.reviewing is not None:
        reason = escape(session.places[session.reviewing].reason)
        lines.append(f"Review {session.reviewing + 1} of {len(session.places)}: {reason}")
    return "<br>".join(lines)


def prompt(session: Session) -> str:
    """What the next click is for."""
    editor = session.editing()
    draft, last = editor.draft, editor.selection
    if draft.region:
        return "<b>Region:</b> click two opposite corners, or all round it. Then press R."
    if isinstance(last, Shape) and last.tilted_box.excess(last.tilted_box.centre) > 0:
        return alert("The first two clicks of this object are outside its box. Drag them in, or delete it.")
    step = (
        "near the object's centre.",
        "near the centre again, further along the object's length.",
        "an extreme point, where a line of the cross-hair just touches the object.",
    )[min(len(draft.points), 2)]
    return f"<b>{'Click' if draft.part_of is None else 'New part, click'} {len(draft.points) + 1} of 6:</b> {step}"


def classes(session: Session) -> str:
    """Each class with its key and its count, as a link that holds its position."""
    counts, lines = session.counts(), []
    for n, (label, colour) in enumerate(session.colours.items()):
        name = f"{'●' if label == session.label else '○'} {n + 1 if n < 9 else ''} {escape(label)}"
        lines.append(f'<a href="{n}" style="color: {colour}; text-decoration: none">{name}</a> ({counts[label]})')
    return "<br>".join(lines)


def alert(message: str) -> str:
    """Why something was refused."""
    return f'<b style="color: #ff6b6b">{escape(message)}</b>'.replace("\n", "<br>")


def keys(session: Session) -> str:
    """The keys that apply to the open image."""
    volume, slide = (session.image.is_volume, session.image.is_slide) if session.image else (False, False)
    rows = [
        ("Drag", "pan, or move a white dot", True),
        ("Right-click", "select", True),
        ("Ctrl+Z", "undo; with Shift, redo", True),
        ("Esc", "drop these clicks", True),
        ("Delete", "delete the selection", True),
        ("1–9", "class of the next objects", True),
        ("L", "give it to the selection", True),
        ("P", "add a part to the selection", True),
        ("R", "mark a complete region", True),
        ("C", f"this {'slice' if volume else 'image'} is complete", not slide),
        ("Shift+C", "all of it is complete", volume or slide),
        ("← →", "previous, next slice", volume),
        ("B N", "previous, next image", True),
        ("A", "accept the dotted outline", session.assistant),
        ("Shift+A", "accept all in view", session.assistant),
        ("S", "look for objects in view", session.assistant),
        ("J", "review; with Shift, back", session.places),
    ]
    cells = "".join(f"<tr><td><nobr><b>{key}</b>&nbsp;</nobr></td><td>{text}</td></tr>" for key, text, on in rows if on)
    return f"<table>{cells}</table>"
