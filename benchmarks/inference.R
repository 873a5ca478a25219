# The peers of inference.py: Rscript inference.R GIVEN DRAWN PEER FORMULA FAMILY M
arguments <- commandArgs(trailingOnly = TRUE)
given <- read.csv(arguments[1])
peer <- arguments[3]
m <- as.integer(arguments[6])
suppressMessages(library(survival))
set.seed(1)

impute <- function(table) {
  if (peer == "smcfcs") {
    method <- ifelse(names(table) == "x", "norm", "")
    return(smcfcs::smcfcs(table, arguments[5], arguments[4], method, m = m)$impDatasets)
  }
  # mice's defaults, with the cumulative hazard that its manual advises for a survival time.
  if ("died" %in% names(table)) table$hazard <- mice::nelsonaalen(table, years, died)
  mice::complete(mice::mice(table, m = m, printFlag = FALSE), "all")
}

drawn <- lapply(split(given, given$study), function(rows) {
  tables <- suppressWarnings(impute(rows[-1]))
  do.call(rbind, lapply(seq_len(m), function(k) {
    cbind(study = rows$study[1], k = k, tables[[k]][names(rows)[-1]])
  }))
})
write.csv(do.call(rbind, drawn), arguments[2], row.names = FALSE)
