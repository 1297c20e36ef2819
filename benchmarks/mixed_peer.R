# Rscript mixed_peer.R REPEATS CALL [REPEATS CALL...]
# Prints a line for each lme4 call: its least CPU seconds, its log-likelihood, and then its
# coefficients, their standard errors, and the standard deviations and correlations.
suppressMessages(library(lme4))
invisible(lmer(Yield ~ 1 + (1 | Batch), Dyestuff))  # so that no time goes to loading
arguments <- matrix(commandArgs(trailingOnly = TRUE), nrow = 2)
for (k in seq_len(ncol(arguments))) {
  call <- parse(text = arguments[2, k])
  seconds <- Inf
  for (run in seq_len(as.integer(arguments[1, k]))) {
    taken <- system.time({
      fit <- suppressWarnings(eval(call))
      errors <- sqrt(diag(as.matrix(vcov(fit))))
    })
    seconds <- min(seconds, taken[["user.self"]] + taken[["sys.self"]])
  }
  figures <- c(seconds, logLik(fit), fixef(fit), errors, as.data.frame(VarCorr(fit))$sdcor)
  cat(sprintf("%.12g", figures), "\n")
}
