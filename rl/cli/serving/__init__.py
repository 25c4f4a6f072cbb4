"""One model answering as it is asked: `rlvr solve` and `rlvr serve`."""
