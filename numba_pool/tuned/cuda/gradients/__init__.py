"""The GPU's backward passes, and unpooling. `gather` is the one to read first, and then `maxima`.

    gather          each element adds up the windows that cover it, by a rule from
                    `maxima`, `averages` or `norms`
    checkerboard    a maximum's gradient over large planes, as a scatter in a fixed order
    quantiles       the gradient of a median, or of any other rank. `rank_sources` has its search,
                    and `rank_pieces` shares that out if the windows are few.
    slopes          the gradient of any other statistic. Both visit windows through `covering`,
                    and are compiled for the kind of each axis by `specializing`.
    unpool          unpooling, and its gradient

Each gives the same bits on every run.
"""
