"""Record time, made into a clock that one wrong timestamp cannot derail and that never runs backwards."""

from epitope.capture.packets import NANOS
from epitope.kernels.jit import Record, Records, kernel, record

JUMP_SECONDS = 3600  # a longer step needs the next packet to agree
FILE_OVERLAP_SECONDS = 2  # rotated files may overlap by this much and still continue each other
RESTART_TICKS = 1 << 13  # longer than any timeout, so adding it ends every flow

CLOCK = record(tick="i8", second="i8", nanos="i8", new_file="?", corrected="i8")


@kernel
def advance_clock(clock: Record, frames: Records, index: int) -> int:
    """Move the clock to a frame. Returns the frame's time, or its predecessor's if the frame's is a lone outlier."""
    nanos = frames[index].nanos
    step = nanos // NANOS - clock.second
    if abs(step) > JUMP_SECONDS and clock.tick and not clock.new_file and index + 1 < len(frames):
        next_step = frames[index + 1].nanos // NANOS - clock.second
        if abs(next_step) <= JUMP_SECONDS:
            clock.corrected += 1
            return clock.nanos
    if not clock.tick or step < -(FILE_OVERLAP_SECONDS if clock.new_file else JUMP_SECONDS):
        clock.tick, clock.second = clock.tick + RESTART_TICKS, clock.second + step
    elif step > 0:
        clock.tick, clock.second = clock.tick + min(step, RESTART_TICKS), clock.second + step
    clock.new_file, clock.nanos = False, nanos
    return nanos
