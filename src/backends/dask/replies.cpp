#include "replies.hpp"

#include <algorithm>
#include <array>

#include <boost/algorithm/string/replace.hpp>

#include "ebb/io/json.hpp"
#include "ebb/model/failure.hpp"
#include "ebb/model/text.hpp"
#include "ebb/model/units.hpp"

namespace ebb::dask {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr double largest_count = 1e17;

std::int64_t count_in(std::string_view text, std::string_view where) {
  const auto number = to_number(trim(text));
  if (!number || *number < 0 || *number > largest_count)
    throw Failure("{} holds '{}' for a count", where, excerpt(text, 40));
  return static_cast<std::int64_t>(*number);
}

void accumulate(std::int64_t& sum, std::int64_t more) {
  sum = std::min(sum + more, static_cast<std::int64_t>(largest_count));
}

std::int64_t count_at(const io::Json& counts, const char* key) {
  if (!counts.is_object() || !counts.contains(key)) throw Failure("counts.json lacks '{}'", key);
  return count_in(counts[key].dump(), "counts.json");
}

std::string_view between(std::string_view text, std::string_view open, std::string_view close) {
  const auto first = text.find(open);
  if (first == npos) return {};
  text.remove_prefix(first + open.size());
  return text.substr(0, text.find(close));
}

// The elements with this tag, each from after its name to its closing tag.
std::vector<std::string_view> elements(std::string_view html, const std::string& tag) {
  std::vector<std::string_view> found;
  const std::string open = "<" + tag;
  const std::string close = "</" + tag + ">";
  for (auto at = html.find(open); at != npos; at = html.find(open)) {
    html.remove_prefix(at + open.size());
    if (!html.starts_with('>') && !html.starts_with(' ')) continue;
    found.push_back(html.substr(0, html.find(close)));
    html.remove_prefix(found.back().size());
  }
  return found;
}

std::string text_of(std::string_view element) {
  std::string text;
  bool in_tag = true;
  for (const char letter : element) {
    if (letter == '<' || letter == '>')
      in_tag = letter == '<';
    else if (!in_tag)
      text += letter;
  }
  using Entity = std::pair<const char*, const char*>;
  constexpr std::array<Entity, 6> entities{
      {{"&lt;", "<"}, {"&gt;", ">"}, {"&quot;", "\""}, {"&#x27;", "'"}, {"&#39;", "'"}, {"&amp;", "&"}}};
  if (contains(text, "&")) {
    for (const auto& [entity, letter] : entities) boost::replace_all(text, entity, letter);
  }
  return std::string(trim(text));
}

// An unreadable time counts as none, which can only keep a worker alive.
Duration duration_in(std::string text) {
  if (text.ends_with(" us"))
    return from_seconds(std::clamp(to_number(words(text).front()).value_or(0), 0.0, 1e3) / 1e6);
  boost::replace_first(text, "hr", "h");
  try {
    return std::min<Duration>(parse_duration(text), 24h);  // so that all workers' add up
  } catch (const Failure&) {
    return 0s;
  }
}

// What /metrics says of the tasks with one prefix, since the scheduler started.
struct Prefix {
  double arrived = 0;
  double computed = 0;
  double erred = 0;
  double forgotten = 0;
  double seconds = 0;
};

std::optional<double> longest_mean(const std::map<std::string_view, Prefix>& prefixes) {
  std::optional<double> longest;
  for (const auto& [name, prefix] : prefixes) {
    if (prefix.arrived <= std::max(prefix.computed + prefix.erred, prefix.forgotten)) continue;
    if (prefix.computed == 0 || prefix.seconds == 0) return std::nullopt;
    longest = std::max(longest.value_or(0), prefix.seconds / prefix.computed);
  }
  return longest;
}

void note_prefix(std::string_view line, std::map<std::string_view, Prefix>& prefixes) {
  Prefix& prefix = prefixes[between(line, "task_prefix_name=\"", "\"")];
  const double value = to_number(line.substr(line.rfind(' ') + 1)).value_or(0);
  const auto state = between(line, "state=\"", "\"");
  if (state.empty()) prefix.seconds = value;
  if (state == "waiting") prefix.arrived = value;
  if (state == "memory") prefix.computed = value;
  if (state == "erred") prefix.erred = value;
  if (state == "forgotten") prefix.forgotten = value;
}

GraphAhead read_graph(const io::Json& ahead) {
  constexpr std::size_t most_stages = 1000;
  const auto seconds = [](const io::Json& value) { return std::clamp<double>(value, 0, 1e9); };
  GraphAhead graph{{}, ahead.at("is_whole")};
  if (ahead.at("period").is_number()) graph.period = from_seconds(seconds(ahead["period"]));
  if (ahead.at("stages").size() > most_stages)
    throw Failure("the plugin's reply has over {} stages", most_stages);
  for (const auto& stage : ahead["stages"])
    graph.stages.push_back(
        {std::max<std::int64_t>(1, count_in(stage.at("tasks").dump(), "the plugin's reply")),
         seconds(stage.at("seconds")), seconds(stage.at("longest")), stage.at("is_known")});
  return graph;
}

}  // namespace

std::optional<Counts> read_metrics(std::string_view text) {
  Counts counts;
  counts.started = 0;
  bool has_tasks = false;
  std::int64_t arrived = 0;
  std::int64_t not_begun = 0;
  // Older releases count all workers under one state, and newer ones each under its own.
  const bool has_total = contains(text, "dask_scheduler_workers{state=\"connected\"}");
  std::map<std::string_view, Prefix> prefixes;
  for (const auto line : lines(text)) {
    if (line.starts_with("dask_scheduler_prefix_state_totals") ||
        line.starts_with("dask_scheduler_tasks_compute_seconds"))
      note_prefix(line, prefixes);
    const auto value = [&] { return count_in(line.substr(line.rfind(' ') + 1), "/metrics"); };
    if (line.starts_with("dask_scheduler_tasks{")) {
      const auto state = between(line, "state=\"", "\"");
      has_tasks = has_tasks || state == "processing";
      if (state == "queued" || state == "no-worker" || state == "processing")
        accumulate(counts.runnable, value());
      if (state == "queued" || state == "no-worker" || state == "waiting") accumulate(not_begun, value());
      if (state == "memory") counts.held = value();
    } else if (line.starts_with("dask_scheduler_prefix_state_totals")) {
      // A quote in a task's name is escaped, so this cannot match inside one.
      if (contains(line, "state=\"processing\"")) accumulate(*counts.started, value());
      if (contains(line, "state=\"waiting\"")) accumulate(arrived, value());
    } else if (line.starts_with("dask_scheduler_workers{")) {
      if (!has_total || contains(line, "connected")) accumulate(counts.workers, value());
    } else if (line.starts_with("dask_scheduler_clients ")) {
      counts.clients = value();
    } else if (line.starts_with("dask_scheduler_client_connections_added_total ")) {
      counts.connections = value();
    }
  }
  counts.withdrawn = arrived - *counts.started - not_begun;
  counts.task_seconds = longest_mean(prefixes);
  return has_tasks ? std::optional(counts) : std::nullopt;
}

Counts read_counts(std::string_view json) {
  const io::Json reply = io::parse_json(json, "counts.json");
  const auto at = [&](const char* key) { return count_at(reply, key); };
  // Queued tasks have no figure of their own. Copies of results count as `memory`, so the difference can be
  // low.
  const auto unaccounted = at("tasks") - at("waiting") - at("memory") - at("released") - at("erred");
  return {.runnable = std::max(unaccounted, at("processing") + at("unrunnable")),
          .held = at("memory"),
          .workers = at("workers"),
          .clients = std::max<std::int64_t>(0, at("clients") - 1),  // one is "fire-and-forget"
          .started = std::nullopt,
          .tasks = at("tasks")};
}

std::int64_t read_held_bytes(std::string_view json) {
  return count_at(io::parse_json(json, "counts.json"), "bytes");
}

std::optional<Notebooks> read_jupyter_status(std::string_view json) {
  if (!contains(json, "\"last_activity\"")) return std::nullopt;
  const io::Json reply = io::parse_json(json, "Jupyter's status");
  return Notebooks{io::at(reply, {"kernels"}) != 0, excerpt(io::text_at(reply, {"last_activity"}))};
}

State read_plugin_state(std::string_view json) try {
  const io::Json reply = io::parse_json(json, "the plugin's reply");
  const auto count = [](const io::Json& object, const char* key) {
    return count_in(object.at(key).dump(), "the plugin's reply");
  };
  State state;
  state.from_plugin = true;
  state.counts = {.clients = count(reply, "clients"),
                  .started = count(reply, "started"),
                  .connections = count(reply, "connections")};
  state.plugin_is_old = !reply.contains("withdrawn");
  state.plugin_drains = reply.value("drains", !state.plugin_is_old);
  if (!state.plugin_is_old) state.counts.withdrawn = count(reply, "withdrawn");
  state.page.scheduler_address = reply.at("address");
  for (const auto& group : reply.at("tasks")) {
    state.tasks.push_back(
        {group.at("resources"), count(group, "runnable"), count(group, "running"), group.at("seconds")});
    accumulate(state.counts.runnable, state.tasks.back().runnable);
  }
  if (const io::Json& ahead = io::at(reply, {"ahead"}); ahead.is_object()) state.graph = read_graph(ahead);
  for (const auto& worker : reply.at("workers")) {
    const auto threads = std::min<std::int64_t>(count(worker, "threads"), 1'000'000);
    state.page.rows.push_back(
        {.address = worker.at("address"),
         .name = worker.at("name"),
         .threads = threads,
         .processing = count(worker, "processing"),
         .results = count(worker, "results"),
         .memory_limit = count(worker, "memory_limit"),
         .silent_for = from_seconds(std::clamp<double>(worker.at("silent_for"), 0, 1e6)),
         .running = std::min(threads, count(worker, "running")),
         .paused = worker.value("paused", false),
         .free_resources = worker.at("free_resources"),
         .drained = worker.at("drained")});
    accumulate(state.counts.held, state.page.rows.back().results);
    accumulate(state.held_bytes, count(worker, "bytes"));
  }
  return state;
} catch (const io::Json::exception& error) {
  throw Failure("the plugin's reply cannot be read: {}", excerpt(error.what()));
}

WorkersPage read_workers_page(std::string_view html) {
  const auto rows = elements(html, "tr");
  if (rows.empty() || !contains(html, "</table>")) throw Failure("the workers page holds no whole table");
  Names headings;
  for (const auto heading : elements(rows.front(), "th")) headings.push_back(text_of(heading));
  const auto column = [&](std::string_view heading) {
    if (!contains(headings, heading)) throw Failure("the workers page has no column '{}'", heading);
    return static_cast<std::size_t>(std::ranges::find(headings, heading) - headings.begin());
  };
  const std::array columns{column("Worker"),     column("Name"),      column("Cores"),
                           column("Processing"), column("In-memory"), column("Memory use"),
                           column("Last seen"),  column("Occupancy")};

  WorkersPage page{std::string(trim(between(html, "> Scheduler ", "<"))), {}};
  for (const auto row : std::span(rows).subspan(1)) {
    const auto cells = elements(row, "td");
    if (cells.size() <= std::ranges::max(columns)) throw Failure("a row of the workers page is incomplete");
    const auto text = [&](std::size_t i) { return text_of(cells[columns.at(i)]); };
    const auto count = [&](std::size_t i) {
      return std::min<std::int64_t>(count_in(text(i), "the workers page"), 1'000'000'000);
    };
    const auto limit = to_integer(between(cells[columns[5]], "max=\"", "\"")).value_or(0);
    const double used = to_number(between(cells[columns[5]], "value=\"", "\"")).value_or(0);
    if (limit < 0) throw Failure("the workers page holds a negative memory limit");
    page.rows.push_back({text(0), text(1), count(2), count(3), count(4), limit, duration_in(text(6)),
                         std::min(count(2), count(3)), duration_in(text(7)),
                         limit > 0 && used >= pauses_at * static_cast<double>(limit)});
  }
  return page;
}

}  // namespace ebb::dask
