import errno

from boxnet.errors import BoxNetError, is_disk_full, is_out_of_memory


def test_an_error_raised_again_out_of_its_wrapper_is_still_judged():
    inner, wrapper = BoxNetError("bad"), OSError(errno.ENOSPC, "No space left on device")
    inner.__context__, wrapper.__cause__ = wrapper, inner
    assert is_disk_full(inner) and not is_out_of_memory(inner)
