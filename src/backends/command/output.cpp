#include "output.hpp"

#include "ebb/cost/calendar.hpp"
#include "ebb/io/journal.hpp"
#include "ebb/model/failure.hpp"
#include "ebb/runtime/scaler.hpp"

namespace ebb::command {
namespace {

using Outcome = StartResult::Outcome;
using Fields = std::vector<std::string_view>;

constexpr int exit_no_capacity = 75;
constexpr int exit_throttled = 76;

bool is_address(std::string_view text) {
  return !text.empty() && text.size() < 256 &&
         std::ranges::all_of(
             text,
             [](unsigned char letter) {
               return std::isalnum(letter) != 0 || letter == '.' || letter == ':' || letter == '-' ||
                      letter == '_';
             });
}

std::string quote(std::string_view line) {
  return "'" + excerpt(io::without_secrets(std::string(line))) + "'";
}

// Of "KEY=VALUE", after the name.
std::optional<std::string> value_in(const Fields& fields, std::string_view key) {
  for (const auto field : std::span(fields).subspan(1)) {
    if (lower(field.substr(0, key.size() + 1)) == fmt::format("{}=", key))
      return std::string(field.substr(key.size() + 1));
  }
  return std::nullopt;
}

// Throws Failure.
std::shared_ptr<const Tariff> tariff_in(const Fields& fields) {
  const auto text = value_in(fields, "price");
  if (!text) return nullptr;
  const Price price = parse_price(*text);
  return std::make_shared<Tariff>(Tariff{fmt::format("@{}", price), {{0, price}}});
}

// A machine exists whatever else its line says, and to fail the list for that would halt the pool.
void read_details(const Fields& fields, Moment now, Listed& entry) try {
  if (const auto time = value_in(fields, "leave_by")) {
    entry.must_leave = "its provider is taking it back";
    entry.leave_by = now.instant_of(WallTime(cost::Calendar("UTC").parse(*time) * 1ms));
  }
  entry.tariff = tariff_in(fields);
} catch (const Failure& failure) {
  entry.problem = fmt::format("the list command printed what ebb cannot read: {}", failure.what());
}

}  // namespace

std::string describe(io::Exit exit) {
  exit.errors = io::without_secrets(std::move(exit.errors));
  return exit.describe();
}

std::vector<StartResult> read_start(const Names& names, const io::Exit& exit) {
  if (exit.code != 0) {
    const std::string how = "the start command " + describe(exit);
    if (exit.code == exit_no_capacity)
      return runtime::same_result(names, Outcome::no_capacity, "no capacity (" + how + ")");
    if (exit.code == exit_throttled)
      return runtime::same_result(names, Outcome::throttled, "throttled (" + how + ")");
    return runtime::same_result(names, Outcome::failed, how);
  }
  auto results = runtime::same_result(names, Outcome::accepted);
  for (const auto line : lines(exit.output)) {
    const auto fields = words(line);
    const auto result = std::ranges::find(results, fields.front(), &StartResult::name);
    if (fields.size() < 2 || result == results.end()) continue;
    if (fields[1] == "failed")
      *result = {result->name, Outcome::failed, "the start command printed " + quote(line)};
    if (const auto address = value_in(fields, "address")) {
      result->address = *address;
      if (!is_address(*address))
        *result = {result->name, Outcome::failed, "the start command printed a bad address: " + quote(line)};
    }
    try {
      result->tariff = tariff_in(fields);
    } catch (const Failure&) {
      *result = {result->name, Outcome::failed, "the start command printed a bad price: " + quote(line)};
    }
  }
  return results;
}

std::vector<Listed> ListReader::read(std::string_view output, Moment now) {
  struct Lines {
    Fields alive;
    int ended = 0;
  };
  std::map<std::string_view, Lines> by_name;
  for (const auto line : lines(without_bom(output))) {
    Fields fields = words(line);
    if (fields.empty()) continue;
    Lines& its = by_name[fields.front()];
    if (fields.size() > 1 && lower(fields[1]) == "ended")
      ++its.ended;
    else
      its.alive = std::move(fields);
  }
  std::erase_if(predecessors_, [&](const auto& entry) { return !by_name.contains(entry.first); });
  std::vector<Listed> listing;
  listing.reserve(by_name.size());
  for (const auto& [text, its] : by_name) {
    const std::string name(text);
    const bool is_used_once = naming_.is_used_once(name);
    if (!its.alive.empty()) {
      if (!is_used_once) predecessors_[name] = its.ended;
      read_details(its.alive, now, listing.emplace_back(Listed{name}));
    } else if (is_used_once || (predecessors_.contains(name) && its.ended > predecessors_[name])) {
      listing.push_back({.name = name, .ended = true, .problem = "its scaler lists it as ended"});
    }
  }
  return listing;
}

}  // namespace ebb::command
