"""The reasons why a verdict is not `determined`, and the note that explains each."""

from enum import StrEnum


class Reason(StrEnum):
    """A reason code. The values are stored, so they must not change."""

    # lower-bound: some coordinates may be spurious
    UNPREDICTABLE_COORDINATES = "unpredictable-coordinates"
    BETA_SENSITIVITY = "beta-sensitivity"  # only in format-1 files, which store their notes
    DEPENDENT_COORDINATES = "dependent-coordinates"
    # lower-bound: there may be further variables
    WEAK_MODE = "weak-mode"
    SLOW_OSCILLATION = "slow-oscillation"
    HISTORY_DEPENDENCE = "history-dependence"
    ALL_LATENTS_ACTIVE = "all-latents-active"
    UNEXPLAINED_MOTION = "unexplained-motion"
    RECURRING_OUTLIERS = "recurring-outliers"
    APPEARANCE_CHANGE = "appearance-change"
    NEARLY_FIRST_ORDER = "nearly-first-order"
    NONPLANAR_RECURRENCE = "nonplanar-recurrence"
    # undetermined
    NO_MOTION = "no-motion"
    NOISE_ONLY = "noise-only"
    UNCORRELATED_FRAMES = "uncorrelated-frames"
    UNDERSAMPLED_MOTION = "undersampled-motion"
    TOO_FEW_FRAMES = "too-few-frames"
    UNPREDICTABLE_MOTION = "unpredictable-motion"
    # unchecked: beta was given or the variant is not variational. It has no note.
    NO_MODEL_SELECTION = "no-model-selection"


# Templates for `str.format`.
REASON_NOTES = {
    Reason.UNPREDICTABLE_COORDINATES: "Only {predictable_count} of the {position_count} "
    "coordinates can be predicted on held-out frames. Film for longer, or from more starts.",
    Reason.DEPENDENT_COORDINATES: "The poses fill only {pose_dimension:.1f} dimensions, so the "
    "{position_count} coordinates may not be independent. An angle may have been missed. "
    "Film more starts, or try another --seed.",
    Reason.WEAK_MODE: "There is a sign of a further, faint coordinate. Film it more closely.",
    Reason.SLOW_OSCILLATION: "A regular oscillation, far slower than the rest of the motion, was "
    "removed with the drift and is not counted. Unless the camera or the light oscillates, it is a "
    "further coordinate. Film it with the fast motion at rest to measure it.",
    Reason.HISTORY_DEPENDENCE: "A longer history predicts the motion better than these variables "
    "do, so something unseen affects it: a part out of view, or an outside drive.",
    Reason.ALL_LATENTS_ACTIVE: "All {position_count} of the model's coordinates are in use. "
    "There may be more.",
    Reason.UNEXPLAINED_MOTION: "The coordinates leave much of the motion unexplained. "
    "Film for longer, so that every pose comes round several times.",
    Reason.RECURRING_OUTLIERS: "Frames that cannot be redrawn come again and again, so a part that "
    "seldom moves may have been missed. Film it more closely.",
    Reason.APPEARANCE_CHANGE: "A part looks different each time it comes to the same place, so it "
    "may also spin or fold. Mark one side of it with a bright spot, and film it closer.",
    Reason.NEARLY_FIRST_ORDER: "One frame nearly predicts the next, but the last move helps. "
    "Either a variable is unseen, or velocities count and barely differ between passes. "
    "Film more starts.",
    Reason.NONPLANAR_RECURRENCE: "Two coordinates nearly cover the poses, but the trajectories "
    "return in an order that is impossible in a plane, so there is a third. No model resolved it.",
    Reason.NO_MOTION: "Nothing moves in this footage. Check the crop in preview.png, or film the "
    "part closer.",
    Reason.NOISE_ONLY: "The frames differ only by noise. Film a part that stands out from its "
    "background, with more light and a fixed camera.",
    Reason.UNCORRELATED_FRAMES: "Each frame is unrelated to the one before. The frames are out of "
    "order, or the motion is far too fast for the frame rate. Put them in order, or film at least "
    "15 frames in each period.",
    Reason.UNDERSAMPLED_MOTION: "The motion is too fast for the frame rate. Film at least 15 "
    "frames in each period.",
    Reason.TOO_FEW_FRAMES: "Too few frames show the motion without a break. Film at least four "
    "periods of it, in 200 frames or more.",
    Reason.UNPREDICTABLE_MOTION: "Held-out frames cannot be predicted from the ones before them. "
    "The motion is random, too fast or too seldom repeated. Film many periods of it, with at least "
    "15 frames in each.",
}
