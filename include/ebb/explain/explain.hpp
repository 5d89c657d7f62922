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
// What the admin should know of a plan: the scheduler's remarks, quarantines, budgets that run low, and each
// lasting reason that work gets no worker.
std::vector<Notice> notices(const plan::Situation& situation, const plan::Plan& plan);

}  // namespace ebb::explain
