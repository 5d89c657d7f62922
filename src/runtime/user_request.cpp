#include "ebb/runtime/user_request.hpp"

#include <algorithm>

#include "ebb/io/json.hpp"
#include "ebb/model/failure.hpp"
#include "ebb/model/units.hpp"

namespace ebb::runtime {
namespace {

constexpr std::int64_t most_workers = 1'000'000;
constexpr Millis latest_time = Millis{1} << 48;

std::optional<std::int64_t> count_in(const io::Json& request, const char* key, std::int64_t most) {
  const io::Json& value = io::at(request, {key});
  if (value.is_null()) return std::nullopt;
  if (!value.is_number_unsigned() || value.get<std::uint64_t>() > static_cast<std::uint64_t>(most))
    throw Failure("{} must be a whole number from 0 to {}", key, most);
  return value.get<std::int64_t>();
}

Names texts_in(const io::Json& request, const char* key) {
  Names texts;
  for (const auto& item : io::list_at(request, {key})) texts.push_back(io::text_at(item, {}));
  return texts;
}

std::string name_in(const io::Json& request, const char* key) {
  std::string name = io::text_at(request, {key});
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
  };
  if (name.empty() || name.size() > 63 || !std::ranges::all_of(name, is_plain))
    throw Failure("a cluster's {} is up to 63 letters, digits, '-', '_' and '.'", key);
  return name;
}

cost::Query read_query(const io::Json& request) {
  cost::Query query{.by = {},
                    .since = count_in(request, "since", latest_time).value_or(0),
                    .until = count_in(request, "until", latest_time).value_or(cost::open_ended),
                    .spread = io::at(request, {"spread"}) == true};
  for (const auto& name : texts_in(request, "by")) query.by.push_back(cost::grouping_named(name));
  if (query.by.empty() || query.by.size() > cost::grouping_names.size())
    throw Failure("`by` needs from 1 to 8 keys");
  for (const auto& name : cost::grouping_names) {
    if (auto wanted = io::text_at(request, {"only", name.c_str()}); !wanted.empty())
      query.only[cost::grouping_named(name)] = std::move(wanted);
  }
  return query;
}

ClusterRequest read_cluster(const io::Json& request, std::string_view text) {
  const auto count = [&](const char* key, std::int64_t most) {
    return count_in(request, key, most).transform([](std::int64_t number) {
      return static_cast<int>(number);
    });
  };
  ClusterRequest cluster{io::text_at(request, {"pool"}),
                         name_in(request, "name"),
                         name_in(request, "id"),
                         io::text_at(request, {"python"}),
                         texts_in(request, "arguments"),
                         {count_in(request, "millicores", most_workers * one_core),
                          count_in(request, "memory", std::int64_t{1} << 60), count("gpus", 1024)},
                         count("minimum", most_workers).value_or(0),
                         count("now", most_workers).value_or(0),
                         count("maximum", most_workers),
                         std::string(text)};
  if (cluster.size.millicores == 0) throw Failure("cores must be above 0");
  if (cluster.size.memory.value_or(mebibyte) < mebibyte)
    throw Failure("memory must be at least 1MiB; give its unit");
  if (cluster.min > cluster.max.value_or(unbounded)) throw Failure("the minimum is above the maximum");
  return cluster;
}

}  // namespace

UserRequest parse_user_request(std::string_view text) {
  if (text.size() > longest_user_request)
    throw Failure("the request is longer than {} bytes", longest_user_request);
  const io::Json request = io::parse_json(text, "the request");
  const std::string command = io::text_at(request, {"command"});
  if (command == "why") return WhyRequest{io::text_at(request, {"subject"})};
  if (command == "cost") return read_query(request);
  if (command == "cluster") return read_cluster(request, text);
  throw Failure("there is no command '{}' for users", excerpt(command, 40));
}

}  // namespace ebb::runtime
