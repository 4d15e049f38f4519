#!/bin/sh
# shellcheck disable=SC2016
Rscript -e '
    set.seed(1)
    m <- matrix(rnorm(250000), 500)
    print(c(sum(svd(m)$d), sum(Mod(eigen(m, only.values = TRUE)$values)), sum(qr(m)$qraux)))
    print(loess(dist ~ speed, cars)$s)
    print(tryCatch(solve(matrix(0, 2, 2)), error = conditionMessage))'
