# Rscript peers.R DATA.csv OUT CALL [VARIABLE...]
# Runs four chains of 1,000 draws, writes them to OUT as doubles, and prints their column names and
# the seconds taken. CALL is an MCMCpack call on `data`, or a JAGS model to monitor VARIABLEs in.
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1])
call <- arguments[3]
if (startsWith(call, "model")) {
  suppressMessages(library(rjags))
  model <- jags.model(textConnection(call), as.list(data), n.chains = 4, n.adapt = 0, quiet = TRUE)
  seconds <- system.time({
    update(model, 400, progress.bar = "none")
    chains <- coda.samples(model, arguments[-(1:3)], 1000, progress.bar = "none")
  })
} else {
  suppressMessages(library(MCMCpack))
  seconds <- system.time(chains <- lapply(1:4, function(seed) eval(parse(text = call))))
}
writeBin(as.vector(t(do.call(rbind, chains))), arguments[2])
cat("\n", colnames(chains[[1]]), "\n", seconds[["elapsed"]], "\n")
