"""Grouping joints by body part, from their names."""

from __future__ import annotations

import re

_KEYWORDS = {
    'leg': 'hip thigh knee shin calf ankle foot feet toe leg femur tibia coxa shank heel '
    'haa hfe kfe abad',
    'arm': 'shoulder elbow wrist hand arm finger thumb palm gripper pinky pinkie knuckle '
    'clavicle humerus ffj mfj rfj lfj thj wrj',
    'torso': 'waist torso spine pelvis trunk chest abdomen lumbar thorax back',
    'head': 'head neck',
    'wheel': 'wheel caster castor steering steer rotor propeller',
}
_PARTS = {word: part for part, words in _KEYWORDS.items() for word in words.split()}
#: Keywords as they are run together in lower case: ``lhip``, ``forearm``, ``leftfingertip``.
_COMPOUND = re.compile(
    r'(left|right|l|r)??(?:upper|lower|fore|up|low|front|hind|rear)?'
    rf'({"|".join(_PARTS)})s?(?:pitch|roll|yaw|tip|base|[xyz])?(?:joint)?'
)
_WORD = re.compile(r'[A-Z]+(?![a-z])|[A-Z]?[a-z]+')
#: The legs of a quadruped pair a side with front, hind, rear, back or middle.
_SIDES = {
    **dict.fromkeys(('left', 'l', 'fl', 'hl', 'rl', 'bl', 'ml', 'lf', 'lh', 'lr', 'lb'), 'Left'),
    **dict.fromkeys(('right', 'r', 'fr', 'hr', 'rr', 'br', 'mr', 'rf', 'rh', 'rb'), 'Right'),
    'lm': 'Left',
    'rm': 'Right',
}
_FINGERS = ('index', 'middle', 'ring', 'little')
_GRIPPERS = ('robotiq', 'gripper', 'panda', 'fr', 'fer', 'rg')
_JAWS = ('finger', 'leftfinger', 'rightfinger', 'inner', 'outer', 'knuckle', 'jaw')
#: Arms whose joints are only numbered: by maker or model, and Baxter's and Sawyer's ``left_s0``.
_NUMBERED_ARM = re.compile(
    r'(?<![a-z])(panda|franka|fr3|fer|iiwa|lbr|kuka|ur\d+e?|xarm|kinova|jaco|gen3|[jm]\d[ns]\ds\d+'
    r'|yumi|irb|fanuc|sawyer|openarm|piper|(left|right)_[sewj]\d|joint_a\d)(?![a-z])'
)


def joint_group(name: str) -> str:
    """Return the plot that a joint belongs to.

    The name is read as words, in snake case, camel case or run together, so ``LHipPitch``,
    ``FL_calf_joint`` and ``lknee`` are all on the left leg, and ``pushing_joint`` has no shin.

    Parameters
    ----------
    name
        The joint's name.

    Returns
    -------
    str
        ``Left leg``, ``Right leg``, ``Legs``, ``Left arm``, ``Right arm``, ``Arms``, ``Torso``,
        ``Head`` or ``Other``.
    """
    words = [word.lower() for word in _WORD.findall(name)]
    matches = [_COMPOUND.fullmatch(word) for word in words]
    parts = {_PARTS[match[2]] for match in matches if match}
    if 'leg' in parts:
        limb = 'leg'
    elif 'wheel' in parts:
        return 'Other'
    elif 'arm' in parts or _NUMBERED_ARM.search(name.lower()) or _names_a_finger(words, parts):
        limb = 'arm'
    elif 'torso' in parts and not _back_is_a_corner(words):
        return 'Torso'
    else:
        return 'Head' if 'head' in parts else 'Other'
    # Names run from the body outwards, so the first side is the limb's.
    for index, (word, match) in enumerate(zip(words, matches, strict=True)):
        side = _SIDES.get(match[1] or '' if match else word)
        # On an arm, only "left hand" and "right hand" are abbreviated so: fr3 is a model.
        if limb == 'arm' and len(word) == 2 and word not in ('lh', 'rh'):
            continue
        if side and not _is_jaw_side(words, index):
            return f'{side} {limb}'
    return f'{limb.title()}s'


def is_wheel(name: str) -> bool:
    """Return whether a joint is named as a wheel, a caster, a rotor or their steering."""
    matches = (_COMPOUND.fullmatch(word.lower()) for word in _WORD.findall(name))
    return any(match and _PARTS[match[2]] == 'wheel' for match in matches)


def _names_a_finger(words: list[str], parts: set[str]) -> bool:
    sided = any(word in ('left', 'right', 'l', 'r') for word in words)
    return sided and not parts and any(word in _FINGERS for word in words)


def _back_is_a_corner(words: list[str]) -> bool:
    return 'back' in words and ('left' in words or 'right' in words)


def _is_jaw_side(words: list[str], index: int) -> bool:
    """Tell whether a side picks one jaw of a gripper, which says nothing of the arm."""
    named = [word for word in words[index : index + 2] if word in _JAWS]
    in_gripper = any(word in _GRIPPERS for word in words[:index])
    return bool(named) and (in_gripper or named[0] in ('inner', 'outer'))
