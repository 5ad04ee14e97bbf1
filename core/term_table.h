/*
 * The terms of a queue's contract, one row each. docs/reference/scheduling.md explains them.
 *
 * The rows generate struct contract and the descriptions in contract_terms[]. From those come the
 * command-line options, the permissions in the configuration, the keys of traces and of status, the
 * range checks, and the conversions to the Contract message and to struct gpuarb_contract.
 *
 * A row is FIELD(ID, KIND, member, key, ...) or BIT(ID, KIND, member, key, ...):
 *
 *   FIELD   struct gpuarb_contract has a member called key.
 *   BIT     struct gpuarb_contract has the bit GPUARB_<ID> in its flags.
 *   ID      makes the term's index, TERM_<ID>.
 *   KIND    is an enum term_kind without its prefix. It decides the member's type.
 *   member  is the term's name in struct contract.
 *   key     is the term's name in the Contract message, in traces and in `status --json`.
 *   ...     sets further members of struct contract_term, which core/contract.h explains.
 *
 * Zero must be every term's default. Help and status list the terms in the order of the rows.
 */
#pragma once

/* clang-format off */
#define CONTRACT_TERMS(FIELD, BIT)                                                                 \
    FIELD(PRIORITY, INTEGER, priority, priority,                                                   \
          .min = PRIORITY_MIN, .max = PRIORITY_MAX, .column = "PRIORITY", .always_shown = true,    \
          .option = { "priority", "N", "-99 to 99; higher goes first; above 0 needs a rule" })     \
    FIELD(DEADLINE, DURATION, deadline_ns, deadline_ns,                                            \
          .max = DEADLINE_MAX_NS, .column = "DEADLINE", .always_shown = true,                      \
          .option = { "deadline", "TIME", "time allowed for each job, such as 5ms; or none" })     \
    FIELD(PERIOD, DURATION, period_ns, period_ns,                                                  \
          .min = 100 * USEC, .max = 60 * SEC, .column = "PERIOD",                                  \
          .option = { "period", "TIME", "fixed time between its jobs; or none" })                  \
    FIELD(BUDGET, DURATION, budget_ns, budget_ns,                                                  \
          .min = USEC, .max = 60 * SEC, .column = "BUDGET", .permission = "reservations",          \
          .shared = true,                                                                          \
          .option = { "budget", "TIME",                                                            \
                      "GPU time to reserve in every period (needs a rule); or none" })             \
    FIELD(WEIGHT, COUNT, weight, weight,                                                           \
          .min = 1, .max = WEIGHT_MAX, .column = "WEIGHT", .shared = true,                         \
          .option = { "weight", "N",                                                               \
                      "its share beside equal priorities, 1 to 10000 (default: 100)" })            \
    FIELD(CAP, COUNT, cap, cap,                                                                    \
          .min = 1, .max = 100, .percent = true, .column = "CAP", .shared = true,                  \
          .option = { "cap", "PERCENT", "its largest share of the GPU's time; or none" })          \
    FIELD(MIN, COUNT, min, min,                                                                    \
          .min = 1, .max = 100, .percent = true, .column = "MIN", .permission = "minimums",        \
          .shared = true,                                                                          \
          .option = { "min", "PERCENT",                                                            \
                      "its guaranteed share of the GPU's time (needs a rule); or none" })          \
    FIELD(MEMORY, BYTES, memory_bytes, memory_bytes,                                               \
          .min = 1, .max = MEMORY_MAX_BYTES, .column = "MEMORY", .shared = true,                   \
          .option = { "memory", "SIZE", "its memory limit on each GPU, such as 16GiB; or none" })  \
    FIELD(TIMEOUT, DURATION, timeout_ns, timeout_ns,                                               \
          .max = NEVER, .not_under_gate = "an unmodified program's work cannot be stopped",        \
          .option = { "timeout", "TIME",                                                           \
                      "how long each job may run; none means the daemon's default" })              \
    FIELD(CUS, COUNT, cu_count, cus,                                                               \
          .min = 1, .max = CU_MAX,                                                                 \
          .option = { "cus", "N", "confine it to this many compute units (CUs); or all" })         \
    FIELD(CU_MASK, MASK, has_mask, cu_mask,                                                        \
          .option = { "cu-mask", "LIST", "confine it to these CUs, such as 0-7,16; or all" })      \
    BIT(EXCLUSIVE, FLAG, exclusive, exclusive,                                                     \
        .permission = "exclusive",                                                                 \
        .option = { "exclusive", NULL,                                                             \
                    "keep other queues off its CUs (needs a rule)", "share its CUs" })             \
    BIT(OVERLAP, FLAG, overlap, overlap,                                                           \
        .option = { "overlap", NULL, "let lower priorities run at the same time",                  \
                    "make lower priorities wait while it runs" })                                  \
    BIT(SKIP_LATE, CHOICE, skip_late, on_late,                                                     \
        .choices = { "run", "skip" },                                                              \
        .not_under_gate = "an unmodified program's launches cannot be skipped",                    \
        .option = { "on-late", "WHAT", "run or skip a job that has not started by its deadline" }) \
    BIT(OUT_OF_ORDER, FLAG, out_of_order, out_of_order,                                            \
        .fixed = true)                                                                             \
    BIT(BUSY_POLL, FLAG, busy_poll, busy_poll,                                                     \
        .permission = "busy_poll",                                                                 \
        .option = { "busy-poll", NULL,                                                             \
                    "spin instead of sleeping, to react sooner (needs a rule)",                    \
                    "sleep while waiting" })
/* clang-format on */

/* Expands ROW for every term, however struct gpuarb_contract holds it. */
#define EACH_TERM(ROW) CONTRACT_TERMS(ROW, ROW)
