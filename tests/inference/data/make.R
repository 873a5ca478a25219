# Writes stack.csv and pooled_by_r.csv beside this script. Run it here, with reknit on the PATH.
suppressMessages({library(mice); library(survival)})

set.seed(1)
n <- 90
age <- round(rnorm(n, 60, 10))
ward <- factor(sample(c("east", "north", "south"), n, TRUE))
sbp <- round(90 + 0.7 * age + 6 * (ward == "south") + rnorm(n, 0, 8))
years <- round(runif(n, 0.5, 3), 1)
cohort <- data.frame(
  age, ward, sbp, years,
  smoker = factor(ifelse(runif(n) < plogis((sbp - 133) / 12), "yes", "no")),
  visits = rpois(n, years * exp((age - 60) / 30)),
  months = ceiling(rexp(n, exp((sbp - 133) / 20) / 6)),  # whole months, so many times are tied
  died = rbinom(n, 1, 0.75)
)
for (name in c("age", "ward", "sbp", "smoker")) cohort[runif(n) < 0.15, name] <- NA
files <- file.path(tempdir(), c("cohort.csv", "stack.csv"))
write.csv(cohort, files[1], row.names = FALSE, na = "")
Sys.unsetenv("LD_LIBRARY_PATH")  # R's own can make Python load another build's library
stopifnot(system2("reknit", c("impute", files[1], "-o", files[2], "--imputations", 5)) == 0)
invisible(file.copy(files[2], "stack.csv", overwrite = TRUE))

imputed <- as.mids(read.csv("stack.csv", stringsAsFactors = TRUE))
models <- list(
  c("linear", "sbp ~ age + ward + smoker"),
  c("linear", "log(sbp) ~ age * smoker + I(years^2) + age:ward"),
  c("linear", "sbp ~ 0 + ward + factor(died)"),
  c("linear", "age ~ 1"),
  c("logistic", "smoker ~ sbp + ward"),
  c("poisson", "visits ~ age + smoker + offset(log(years))"),
  c("quasipoisson", "visits ~ age + smoker"),
  c("cox", "Surv(months, died) ~ sbp + ward"),
  c("cox", "Surv(months, died == 0) ~ sbp + strata(smoker)")
)
families <- list(linear = gaussian, logistic = binomial, poisson = poisson,
                 quasipoisson = quasipoisson)
pooled <- lapply(models, function(model) {
  fits <- lapply(complete(imputed, "all"), function(table) {
    formula <- as.formula(model[2])
    if (model[1] == "cox") return(coxph(formula, table))
    glm(formula, families[[model[1]]], table, control = list(epsilon = 1e-13))
  })
  result <- summary(pool(as.mira(fits)), "all", conf.int = TRUE)
  data.frame(family = model[1], formula = model[2], term = result$term,
             estimate = result$estimate, std_error = result$std.error, low = result$`2.5 %`,
             high = result$`97.5 %`, p = result$p.value, df = result$df, fmi = result$fmi,
             df_complete = result$dfcom)
})
write.csv(do.call(rbind, pooled), "pooled_by_r.csv", row.names = FALSE)
