#pragma once

#include "ebb/plan/plan.hpp"

// The words for reasons, in the journal, in `status` and in `explain`.
namespace ebb::explain {

// Completes a sentence: "for 12 waiting jobs", "idle for 5m".
std::string words(const plan::Reason& reason);
// Why the forecast keeps or starts workers of the shape.
std::string case_for_reserve(const plan::Situation& situation, const plan::Plan& plan, std::size_t shape);
std::string_view period_of(const plan::Quota& budget);

// Completes "cannot ...".
std::string_view infinitive(Verb verb);
// The journal line for a call, or for a plan to keep workers. It is for debugging unless it `is_news`.
LogLine describe(Verb verb, const std::string& shape, const Names& workers, const std::string& reason,
                 bool is_news);

// Why the demand at `index` of the observation waits.
std::string why_waiting(const plan::Situation& situation, const plan::Plan& plan, std::size_t index);
// How long it should be until that demand has a worker; nothing if that cannot be told.
std::optional<Duration> time_to_start(const plan::Situation& situation, const plan::Plan& plan,
                                      std::size_t index);
// What of ebb's own holds that demand back, in words that stay the same for as long as it does; or nothing.
std::string why_held_back(const plan::Situation& situation, const plan::Plan& plan, std::size_t index);
// Nothing unless the budget is spent, or nearly.
std::optional<Notice> notice_of(const plan::Quota& budget);

// What the admin should know of a plan: the scheduler's remarks, quarantines, budgets that run low, and each
// lasting reason that work gets no worker.
std::vector<Notice> notices(const plan::Situation& situation, const plan::Plan& plan);

}  // namespace ebb::explain
