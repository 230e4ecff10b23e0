# A call that is made only for the probe that comes with it.
answer ""
