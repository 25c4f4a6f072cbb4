"""How the process holds memory. The allocator's settings apply to glibc alone."""

import ctypes
import gc
import mmap
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
HUGE_HEAP_BYTES = 2**32
# An idle thread waits this long for work before it sleeps. Beside a busy process, OpenMP's 300,000
# would triple a step's time. But on a quiet machine, waking threads slows sampling by a third.
IDLE_SPINS = 400


_owns_process = False


def is_crowded() -> bool:
    """Says whether other processes now take more than the cores that torch's threads leave free."""
    logical = psutil.cpu_count() or 1
    spare = logical - (psutil.cpu_count(logical=False) or logical)
    return psutil.cpu_percent(interval=0.1) / 100 * logical > spare + 0.5


def own_the_process() -> None:
    """Allows settings that cannot be put back, so only the command line may call it.

    Call it before torch is imported, which is when OpenMP reads its settings.
    """
    global _owns_process
    _owns_process = True
    if not os.environ.keys() & {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"} and is_crowded():
        os.environ["GOMP_SPINCOUNT"] = str(IDLE_SPINS)


def release_memory() -> None:
    """Between stages. A finished trainer is a reference cycle that holds the optimiser's state."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def memory_returned() -> Iterator[None]:
    """Decorate a function with this, so that what it built is freed when it returns.

    A vLLM that starts in this process calls `gc.freeze()`, which hides the model and the trainer
    from the collector for good. A freeze that the calling program made is otherwise left alone.
    """
    frozen = gc.get_freeze_count()
    try:
        yield
    finally:
        if gc.get_freeze_count() > frozen:
            gc.unfreeze()
        release_memory()


def release_free_pages() -> None:
    """Between batches. Aligned blocks seldom fit the holes that they left, so the heap creeps."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(ctypes.c_size_t(HUGE_HEAP_BYTES))


def tune_cpu_memory() -> None:
    # oneDNN compiles a kernel of about a megabyte for each shape, and would keep 1,024 of them.
    # The tree's shapes change all the time, and compiling one again takes a millisecond.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "64")
    if not _owns_process or platform.libc_ver()[0] != "glibc":
        return
    # glibc unmaps each large tensor when it is freed, so every step would fault its gradients'
    # pages in again. That can double the time of a backward pass.
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, -1)
    # Weights stream faster from huge pages. So grow the heap, mark it, and hand it back to
    # the allocator: that takes addresses, and no memory until they are used.
    libc.malloc.restype = ctypes.c_void_p
    if start := libc.malloc(ctypes.c_size_t(HUGE_HEAP_BYTES)):
        page = ctypes.c_void_p(start - start % mmap.PAGESIZE)
        libc.madvise(page, ctypes.c_size_t(HUGE_HEAP_BYTES), mmap.MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(start))
