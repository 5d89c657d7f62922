#include "command_output.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "ebb/model/failure.hpp"
#include "ebb/model/hostlist.hpp"

namespace ebb::slurm {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr char field_end = '\x1f';
// From this release, OverSubscribe reads NO for an ordinary job too, and a field of its own tells.
constexpr int first_with_exclusive = 2605;

bool takes_whole_nodes(std::string_view exclusive) { return exclusive == "NODE" || exclusive == "TOPO"; }

// Slurm prints free text as it is, separators included, so that comes last and between secret marks.
enum Column : std::uint8_t {
  id,
  state,
  partition,
  priority,
  eligible,
  dependency,
  node_list,
  array_id,
  array_tasks,
  het_id,
  num_tasks,
  tres,
  per_node,
  per_socket,
  per_task,
  per_job,
  sharing,
  required,
  planned,
  batch,
  requeue,
  reason,
  start_time,
  end_time,
  submit_time,
  user,
  column_count
};
constexpr std::array<std::string_view, column_count> column_names{
    "JobID",         "State",           "Partition",     "PriorityLong", "EligibleTime",  "Dependency",
    "NodeList",      "ArrayJobID",      "ArrayTaskID",   "HetJobID",     "NumTasks",      "tres-alloc",
    "tres-per-node", "tres-per-socket", "tres-per-task", "tres-per-job", "OverSubscribe", "ReqNodes",
    "SchedNodes",    "BatchFlag",       "Requeue",       "Reason",       "StartTime",     "EndTime",
    "SubmitTime",    "UserName"};

std::string_view unless_unset(std::string_view text) {
  return text == "N/A" || text == "(null)" || text == "None" || text == "Unknown" ? std::string_view() : text;
}

// "4", "1.5G". A number with no suffix is in `unit`.
std::optional<double> scaled(std::string_view text, double unit = 1) {
  const auto power =
      text.empty() ? npos : std::string_view("KMGTP").find(static_cast<char>(std::toupper(text.back())));
  const auto number = to_number(power == npos ? text : text.substr(0, text.size() - 1));
  if (!number || *number < 0) return std::nullopt;
  return std::min(1e18, *number * (power == npos ? unit : std::pow(1024, power + 1)));
}

std::int64_t bytes_of(std::string_view text) {
  return static_cast<std::int64_t>(scaled(text, mebibyte).value_or(0));
}

int count_of(std::string_view text, int otherwise) {
  return static_cast<int>(std::clamp<double>(scaled(text).value_or(otherwise), otherwise, 1e7));
}

Names list_of(std::string_view text) {
  if (unless_unset(text).empty()) return {};
  const auto parts = split(text, ',');
  return {parts.begin(), parts.end()};
}

// The value of `key` in "cpu=2,mem=4G".
std::string_view tres_value(std::string_view text, std::string_view key) {
  for (const auto part : split(text, ',')) {
    if (part.starts_with(key) && part.substr(key.size()).starts_with('=')) return part.substr(key.size() + 1);
  }
  return {};
}

std::string text_end(std::string_view terminator) {
  return fmt::format("{}^", terminator.substr(0, terminator.size() - 1));
}

Job read_job(std::string_view line, std::string_view text_mark, int release) {
  const auto fields = split(line, field_end);
  if (fields.size() <= column_count || !is_digits(trim(fields[id])) || !is_digits(fields[priority])) {
    throw Failure("squeue printed a line that ebb cannot read: '{}'", excerpt(line, 80));
  }
  const auto text = [&](Column column) { return std::string(unless_unset(trim(fields[column]))); };
  Job job;
  job.id = text(id);
  job.state = text(state);
  job.reason = trim(fields[reason]);
  job.partitions = list_of(fields[partition]);
  job.priority = to_integer(fields[priority]).value_or(0);
  job.eligible_at = to_integer(fields[eligible]);
  job.dependency = text(dependency);
  job.nodes = text(node_list);
  job.array_id = text(array_id);
  job.array_tasks = text(array_tasks);
  job.heterogeneous_id = text(het_id);
  job.min_nodes = requested_nodes(fields[tres]);
  job.tasks = count_of(fields[num_tasks], 1);
  job.cpus = count_of(tres_value(fields[tres], "cpu"), 1);
  job.is_batch = text(batch) != "0";
  job.may_requeue = text(requeue) != "0";
  job.exclusive =
      takes_whole_nodes(fields[sharing]) || (release < first_with_exclusive && fields[sharing] == "NO");
  job.gres_per_node = read_gres(fields[per_node]);
  job.gres_per_node.merge(read_gres(fields[per_socket]));
  job.gres_per_task = read_gres(fields[per_task]);
  job.gres_per_job = read_gres(fields[per_job]);
  job.required_nodes = text(required);
  job.planned_nodes = text(planned);
  job.started_at = to_integer(fields[start_time]);
  job.ends_at = to_integer(fields[end_time]);
  job.memory = memory_in(fields[tres]);
  job.user = text(user);
  job.submitted_at = to_integer(fields[submit_time]).value_or(0);
  std::string_view texts = line.substr(static_cast<std::size_t>(fields[column_count].data() - line.data()));
  for (std::string* field : {&job.account, &job.admin_comment, &job.constraint, &job.name}) {
    const auto end = std::min(texts.find(text_mark), texts.size());
    *field = unless_unset(texts.substr(0, end));
    texts.remove_prefix(std::min(texts.size(), end + text_mark.size()));
  }
  return job;
}

void add_words(std::string_view line, Record& record) {
  for (const auto word : words(line)) {
    const auto equals = word.find('=');
    if (equals != npos) record.emplace(word.substr(0, equals), unless_unset(word.substr(equals + 1)));
  }
}

Node read_node(Record& record) {
  const auto states = split(record["State"], '+');
  const auto cpus = to_integer(record[record.contains("CPUEfctv") ? "CPUEfctv" : "CPUTot"]);
  if (states.front().empty() || !cpus || !is_digits(record["CPUAlloc"])) {
    throw Failure("scontrol printed node '{}' without its state or CPUs", excerpt(record["NodeName"]));
  }
  Node node;
  node.name = record["NodeName"];
  node.state = states.front();
  node.flags.assign(states.begin() + 1, states.end());
  node.size = {count_of(std::to_string(*cpus), 0) * one_core,
               bytes_of(record["RealMemory"]) - bytes_of(record["MemSpecLimit"]), read_gres(record["Gres"])};
  node.used = {count_of(record["CPUAlloc"], 0) * one_core, bytes_of(record["AllocMem"]),
               read_gres(record["GresUsed"])};
  node.weight = record["Weight"];
  node.features = list_of(record["AvailableFeatures"]);
  node.partitions = list_of(record["Partitions"]);
  node.address = record["NodeAddr"];
  node.port = record["Port"];
  node.reason = record["Reason"].substr(0, record["Reason"].rfind(" ["));  // "[user@time]" follows
  node.extra = record["Extra"];
  node.booted_at = std::clamp<std::int64_t>(to_integer(record["BootTime"]).value_or(0), 0, 1LL << 32);
  return node;
}

}  // namespace

int release_in(std::string_view version) {
  const auto parts = split(version.substr(version.rfind(' ') + 1), '.');
  return parts.size() < 2 ? 0 : count_of(parts[0], 0) * 100 + count_of(parts[1], 0);
}

std::string job_format(std::string_view terminator, int release) {
  Names columns;
  for (const auto name : column_names) columns.push_back(fmt::format("{}:{}", name, field_end));
  if (release >= first_with_exclusive) columns[sharing] = fmt::format("Exclusive:{}", field_end);
  return fmt::format("{0},Account:{1},admin_comment:{1},Feature:{1},Name:{2}", join(columns, ","),
                     text_end(terminator), terminator);
}

void read_jobs(std::string_view squeue, std::string_view terminator, int release, const JobVisitor& visit) {
  for (auto end = squeue.find(terminator); end != npos; end = squeue.find(terminator)) {
    visit(read_job(squeue.substr(0, end), text_end(terminator), release));
    squeue.remove_prefix(end + terminator.size());
  }
  if (!trim(squeue).empty()) throw Failure("squeue printed what ebb cannot read: '{}'", excerpt(squeue, 80));
}

std::vector<Node> read_nodes(std::string_view scontrol) {
  std::vector<Node> nodes;
  Record record;
  const auto all = lines(scontrol);
  bool in_free_text = false;
  for (std::size_t i = 0; i < all.size(); ++i) {
    // A comment may hold line ends, and so any line.
    const bool begins = all[i].starts_with("NodeName=") &&
                        (!in_free_text || (i + 1 < all.size() && trim(all[i + 1]).starts_with("CPUAlloc=")));
    if (begins && !record.empty()) nodes.push_back(read_node(record));
    if (begins) record.clear();
    in_free_text = in_free_text && !begins;
    const auto entry = trim(all[i]);
    const auto key = entry.substr(0, entry.find('='));
    if (key.size() < entry.size() && (key == "Reason" || key == "Extra" || key == "Comment" || key == "OS")) {
      // Extra comes last.
      if (!in_free_text || key == "Extra") record[std::string(key)] = entry.substr(key.size() + 1);
      in_free_text = in_free_text || key != "OS";
    } else if (!in_free_text && (begins || !record.empty())) {
      add_words(entry, record);
    }
  }
  if (!record.empty()) nodes.push_back(read_node(record));
  if (nodes.empty() && !contains(scontrol, "No nodes")) throw Failure("scontrol printed no nodes");
  return nodes;
}

std::vector<Reservation> read_reservations(std::string_view scontrol) {
  std::vector<Reservation> reservations;
  for (auto& record : read_records(scontrol)) {
    if (!record.contains("ReservationName") || !record.contains("StartTime")) continue;
    const auto time = [&](const char* key) {
      return std::clamp<std::int64_t>(to_integer(record[key]).value_or(0), 0, 1LL << 32);
    };
    reservations.push_back({record["ReservationName"], expand_hostlist(record["Nodes"]),
                            list_of(record["Flags"]), time("StartTime"), time("EndTime"),
                            record["State"] == "ACTIVE"});
  }
  if (reservations.empty() && !contains(scontrol, "No reservations"))
    throw Failure("scontrol printed no reservations: '{}'", excerpt(scontrol, 80));
  return reservations;
}

int requested_nodes(std::string_view tres) { return count_of(tres_value(tres, "node"), 1); }

std::int64_t memory_in(std::string_view tres) { return bytes_of(tres_value(tres, "mem")); }

std::pair<int, int> array_size(std::string_view tasks) {
  const auto parts = split(tasks, '%');
  std::int64_t count = 0;
  for (const auto range : split(parts[0], ',')) {
    const auto stepped = split(range, ':');
    const auto ends = split(stepped[0], '-');
    const auto number = [](std::string_view text) {
      return std::clamp<std::int64_t>(to_integer(text).value_or(0), 0, unbounded);
    };
    const auto step = stepped.size() > 1 ? std::max<std::int64_t>(1, number(stepped[1])) : 1;
    count += (std::max<std::int64_t>(0, number(ends.back()) - number(ends.front())) / step) + 1;
  }
  const auto throttle = parts.size() > 1 ? to_integer(parts[1]).value_or(0) : 0;
  return {std::min<std::int64_t>(count, unbounded),
          throttle > 0 ? std::min<std::int64_t>(throttle, unbounded) : unbounded};
}

std::optional<Duration> read_span(std::string_view text) {
  const auto days = split(text, '-');
  std::int64_t seconds = 0;
  for (const auto part : split(days.back(), ':')) {
    if (!is_digits(part) || seconds > 1'000'000) return std::nullopt;
    seconds = seconds * 60 + count_of(part, 0);
  }
  return std::chrono::seconds(seconds) + 24h * (days.size() > 1 ? std::min(count_of(days[0], 0), 36500) : 0);
}

void note_messages(std::string_view type, std::string_view count, Activity& activity) {
  // Holds, releases, registrations and drains move no job counter, but they do move these.
  static const Names about_nodes{"REQUEST_UPDATE_NODE",        "MESSAGE_NODE_REGISTRATION_STATUS",
                                 "MESSAGE_EPILOG_COMPLETE",    "REQUEST_UPDATE_PARTITION",
                                 "REQUEST_JOB_REQUEUE",        "REQUEST_RECONFIGURE",
                                 "REQUEST_CREATE_RESERVATION", "REQUEST_UPDATE_RESERVATION",
                                 "REQUEST_DELETE_RESERVATION", "REQUEST_REBOOT_NODES"};
  static const Names about_the_queue{"REQUEST_UPDATE_JOB", "REQUEST_KILL_JOB", "REQUEST_SUSPEND"};
  if (contains(about_nodes, type)) activity.of_nodes += fmt::format(" {} {}", type, count);
  if (contains(about_the_queue, type)) activity.of_queue += fmt::format(" {} {}", type, count);
}

Activity read_activity(std::string_view sdiag) {
  Activity activity;
  for (const auto line : lines(sdiag)) {
    const auto fields = words(line);
    if (line.starts_with("sdiag output at")) {
      activity.clock = to_integer(fields.back().substr(1, fields.back().size() - 2)).value_or(0);
    } else if (fields.size() == 3 && fields[0] == "Jobs" && fields[1] != "pending:" &&
               fields[1] != "running:") {
      (fields[1] == "submitted:" ? activity.of_queue : activity.of_nodes) += line;
    } else if (!fields.empty()) {
      note_messages(fields[0], line.substr(0, line.find("ave_time")), activity);
    }
  }
  if (activity.of_queue.empty()) throw Failure("sdiag printed no job counters");
  return activity;
}

std::vector<Record> read_records(std::string_view scontrol) {
  std::vector<Record> records;
  for (const auto line : lines(scontrol)) add_words(line, records.emplace_back());
  return records;
}

Configuration read_configuration(std::string_view config, std::string_view partitions) {
  Configuration configuration;
  for (const auto line : lines(config)) {
    const auto equals = line.find('=');
    if (equals != npos)
      configuration.settings.emplace(trim(line.substr(0, equals)), trim(line.substr(equals + 1)));
  }
  if (configuration.get("SelectType").empty()) throw Failure("scontrol printed no configuration");
  for (auto& partition : read_records(partitions))
    configuration.partitions[partition["PartitionName"]] = partition;
  return configuration;
}

Gres read_gres(std::string_view text) {
  Gres gres;
  if (unless_unset(text).empty()) return gres;
  std::string plain;
  int depth = 0;
  for (const char letter : text) {
    if (letter == '(') ++depth;
    if (depth == 0) plain += letter == '=' ? ':' : letter;
    if (letter == ')') --depth;
  }
  for (auto entry : split(plain, ',')) {
    if (entry.starts_with("gres:") || entry.starts_with("gres/")) entry.remove_prefix(5);
    auto parts = split(entry, ':');
    const auto count = parts.size() > 1 ? scaled(parts.back()) : std::nullopt;
    if (count) parts.pop_back();
    if (parts[0].empty() || parts[0] == "cpu" || count == 0.0) continue;
    gres[std::string(parts[0])] += count.value_or(1);
    if (parts.size() > 1 && !parts[1].empty() && parts[1] != "no_consume") {
      gres[fmt::format("{}:{}", parts[0], parts[1])] += count.value_or(1);
    }
  }
  return gres;
}

}  // namespace ebb::slurm
