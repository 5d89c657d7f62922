// What `sacct --parsable2` prints, also after a spreadsheet has saved it.
#include <algorithm>
#include <ranges>

#include <boost/tokenizer.hpp>

#include "ebb/cost/calendar.hpp"
#include "ebb/model/failure.hpp"
#include "ebb/model/resources.hpp"
#include "ebb/model/units.hpp"
#include "format.hpp"

namespace ebb::sim {
namespace {

constexpr std::string_view separators = "|\t;,";
const std::string sacct_time = "%Y-%m-%dT%H:%M:%S";

// `unquoted` holds the text of the cells, if any has quotes. sacct itself never quotes.
std::vector<std::string_view> cells_in(std::string_view line, char separator, Names& unquoted) {
  if (!contains(line, "\"") || (separator == '|' && !line.starts_with('"'))) return split(line, separator);
  const std::string text(line);
  const boost::tokenizer cells(text, boost::escaped_list_separator<char>("", {separator}, "\""));
  unquoted.assign(cells.begin(), cells.end());
  return {unquoted.begin(), unquoted.end()};
}

Names column_names(std::string_view header, char separator) {
  Names unquoted;
  Names names;
  // In `--format`, "JobID%20" sets a width.
  for (const auto cell : cells_in(header, separator, unquoted))
    names.push_back(lower(trim(cell.substr(0, cell.find('%')))));
  while (!names.empty() && names.back().empty()) names.pop_back();
  return names;
}

bool is_unset(std::string_view cell) {
  return cell.empty() ||
         (cell.size() <= 7 && contains(Names{"unknown", "none", "n/a", "invalid"}, lower(cell)));
}

// "1-02:03:04", "02:03:04" or "03:04", or a number of seconds.
double seconds_in(std::string_view text) {
  const auto dash = text.find('-');
  const auto days = dash == std::string_view::npos ? 0 : to_integer(text.substr(0, dash));
  double seconds = 0;
  for (const auto part : split(text.substr(dash + 1), ':')) {
    const auto number = to_number(part);
    if (!number || !days) throw Failure("'{}' is not a length of time such as 1-02:30:00", excerpt(text, 40));
    seconds = seconds * 60 + *number;
  }
  return static_cast<double>(*days) * 86400 + seconds;
}

// "12", or "1.50K" in units of 1024. A plain number is in `plain`.
double amount_in(std::string_view text, double plain = 1) {
  if (text.empty()) return 0;
  if (const auto number = to_number(text)) return *number * plain;
  try {
    return static_cast<double>(parse_size(std::string(text) + "i"));
  } catch (const Failure&) {
    throw Failure("'{}' is not an amount such as 4 or 16G", excerpt(text, 40));
  }
}

// From a list such as "cpu=4,mem=16G,gres/gpu=1".
std::string_view tracked(std::string_view list, std::string_view name) {
  for (const auto entry : split(list, ',')) {
    if (entry.starts_with(name) && entry.substr(name.size()).starts_with('='))
      return entry.substr(name.size() + 1);
  }
  return {};
}

class Sacct : public Format {
 public:
  Sacct(Names columns, char separator, const std::string& timezone)
      : columns_(std::move(columns)), separator_(separator), calendar_(timezone) {
    cctz::load_time_zone(timezone, &zone_);
    if (arrival_.empty() && start_.empty()) throw Failure("there is no column Submit, Eligible or Start");
    if (elapsed_.empty() && (start_.empty() || end_.empty()))
      throw Failure("there is no column Elapsed, nor both Start and End");
    if (cpus_.empty() && tres_.empty())
      throw Failure("there is no column NCPUS, AllocCPUS, ReqCPUS or AllocTRES");
  }

  [[nodiscard]] std::size_t cells_needed() const { return cells_needed_; }
  void all_rows_seen() override { may_postpone_ = false; }

  void check_whole(std::string_view line) override {
    const std::size_t cells = cells_in(line, separator_, unquoted_).size();
    if (cells < fewest_cells_) throw wrong_width(cells);
  }

  bool read(std::string_view line, Trace& trace) override {
    cells_ = cells_in(line, separator_, unquoted_);
    if (cells_.size() < cells_needed_) throw wrong_width(cells_.size());
    fewest_cells_ = std::min(fewest_cells_, cells_.size());
    mend_free_text();
    if (lower(first_of(elapsed_.empty() ? end_ : elapsed_)) ==
        columns_[(elapsed_.empty() ? end_ : elapsed_)[0]])
      return true;  // the header of output that was appended
    if (const auto reason = reason_to_skip(); !reason.empty()) {
      skip(trace, reason);
      return true;
    }
    if (may_postpone_ && has_open_date_order()) return false;
    const auto arrival = first_of(arrival_);
    const auto elapsed = first_of(elapsed_);
    Reading job{time_in(arrival.empty() ? first_of(start_) : arrival),
                elapsed.empty() ? time_in(first_of(end_)) - time_in(first_of(start_)) : seconds_in(elapsed),
                amount_of(cpus_, "cpu")};
    job.nodes = amount_of(nodes_, "node");
    job.gpus = amount_in(tracked(first_of(tres_), "gres/gpu"));
    for (const auto entry : split(first_of(tres_), ',')) {
      const auto sides = split(entry, '=');
      if (!entry.starts_with("gres/gpu:") || sides.size() != 2) continue;
      job.gpu_type = sides[0].substr(sides[0].find(':') + 1);
      job.gpus = std::max(job.gpus, amount_in(sides[1]));
    }
    if (!arrival.empty() && !start_.empty())
      job.waited = std::max(0.0, time_in(first_of(start_)) - job.submitted);
    job.memory = memory_of(job);
    add_job(job, trace);
    return true;
  }

 private:
  // The positions of the columns that can tell one thing, best first.
  using Sources = std::vector<std::size_t>;

  Sources find(std::initializer_list<const char*> names, bool needed = true) {
    Sources sources;
    for (const char* name : names) {
      const auto position = static_cast<std::size_t>(std::ranges::find(columns_, name) - columns_.begin());
      if (position == columns_.size()) continue;
      sources.push_back(position);
      if (needed) cells_needed_ = std::max(cells_needed_, position + 1);
    }
    return sources;
  }

  [[nodiscard]] Failure wrong_width(std::size_t cells) const {
    return Failure("the row has {} for {} columns", counted(static_cast<std::int64_t>(cells), "cell"),
                   columns_.size());
  }

  [[nodiscard]] std::string_view first_of(const Sources& sources) const {
    for (const auto position : sources) {
      if (const auto cell = trim(cells_[position]); !is_unset(cell)) return cell;
    }
    return {};
  }

  // sacct does not escape the separator in a job's name, or in a constraint such as "a|b".
  void mend_free_text() {
    if (cells_.size() <= columns_.size()) return;
    const auto surplus = std::ssize(cells_) - std::ssize(columns_);
    const auto is_blank = [](std::string_view cell) { return trim(cell).empty(); };

    if (free_text_.empty()) {
      if (std::all_of(cells_.end() - surplus, cells_.end(), is_blank)) return;
      throw wrong_width(cells_.size());
    }
    const auto whole = cells_;
    for (const auto position : free_text_) {
      for (auto extra = surplus; extra >= surplus - (is_blank(whole.back()) ? 1 : 0); --extra) {
        cells_ = whole;
        const auto after = cells_.begin() + static_cast<std::ptrdiff_t>(position) + 1;
        cells_.erase(after, after + extra);
        if (is_in_line()) return;
      }
    }
    throw wrong_width(whole.size());
  }

  // Whether each time and count is in its column.
  [[nodiscard]] bool is_in_line() const {
    const auto all = [&](const Sources& sources, std::size_t shortest, std::size_t longest) {
      return std::ranges::all_of(sources, [&](std::size_t position) {
        const auto cell = trim(cells_[position]);
        return is_unset(cell) ||
               (is_digits(cell.substr(0, 1)) && cell.size() >= shortest && cell.size() <= longest);
      });
    };
    return all(arrival_, 8, 40) && all(start_, 8, 40) && all(end_, 8, 40) && all(elapsed_, 1, 13) &&
           all(cpus_, 1, 7);
  }

  [[nodiscard]] std::string_view reason_to_skip() const {
    if (contains(first_of(id_), ".")) return "are job steps";
    const std::string state = upper(first_of(state_));
    if (state == "PENDING" || state == "PD" || (!start_.empty() && first_of(start_).empty()))
      return "never started";
    if (contains(Names{"RUNNING", "R", "SUSPENDED", "S"}, state) || (!end_.empty() && first_of(end_).empty()))
      return "had not ended";
    return {};
  }

  // Some other row may prove whether the day or the month comes first.
  bool has_open_date_order() {
    bool is_open = false;
    for (const auto* sources : {&arrival_, &start_, &end_}) {
      const auto cell = first_of(*sources);
      if (cell.empty() || is_digits(cell.substr(0, 4)) || order_ != cost::DateOrder::unknown) continue;
      order_ = cost::Calendar::order_of(cell);
      is_open = order_ == cost::DateOrder::unknown;
    }
    return is_open;
  }

  [[nodiscard]] double time_in(std::string_view text) const {
    // sacct writes local time with no offset, so the hour that the end of summer time repeats counts as its
    // first.
    cctz::time_point<cctz::seconds> time;
    if (text.size() == 19 && text[4] == '-' && cctz::parse(sacct_time, std::string(text), zone_, &time))
      return static_cast<double>(time.time_since_epoch().count());
    return static_cast<double>(calendar_.parse(text, order_)) / 1000;
  }

  // A job that never got its allocation shows 0 there.
  [[nodiscard]] double amount_of(const Sources& sources, std::string_view resource) const {
    for (const auto position : sources) {
      const auto cell = trim(cells_[position]);
      if (const double amount = is_unset(cell) ? 0 : amount_in(cell); amount > 0) return amount;
    }
    return amount_in(tracked(first_of(tres_), resource));
  }

  // Before Slurm 21.08, ReqMem ends in c for each CPU or n for each node.
  [[nodiscard]] double memory_of(const Reading& job) const {
    auto text = tracked(first_of(tres_), "mem");
    if (text.empty()) text = first_of(memory_);
    double times = 1;
    if (text.ends_with('c')) times = job.processors;
    if (text.ends_with('n')) times = std::max(1.0, job.nodes);
    return times * amount_in(text.substr(0, text.find_first_of("cn?")), mebibyte);
  }

  Names columns_;
  char separator_;
  cost::Calendar calendar_;
  cctz::time_zone zone_;
  std::size_t cells_needed_ = 0;
  std::size_t fewest_cells_ = columns_.size();
  Sources id_ = find({"jobid", "jobidraw"});
  Sources state_ = find({"state"});
  Sources arrival_ = find({"eligible", "submit"});
  Sources start_ = find({"start"});
  Sources end_ = find({"end"});
  Sources elapsed_ = find({"elapsedraw", "elapsed"});
  Sources cpus_ = find({"alloccpus", "ncpus", "reqcpus"});
  Sources nodes_ = find({"allocnodes", "nnodes", "reqnodes"});
  Sources memory_ = find({"reqmem"});
  Sources tres_ = find({"alloctres", "reqtres"});
  Sources free_text_ = find({"jobname", "constraints", "comment", "submitline", "workdir"}, false);

  std::vector<std::string_view> cells_;
  Names unquoted_;
  cost::DateOrder order_ = cost::DateOrder::unknown;
  bool may_postpone_ = true;
};

// Cuts each line at the gaps between the dashes, and reads it as if it had separators.
class SacctTable : public Format {
 public:
  SacctTable(std::string_view header, std::string_view dashes, const std::string& timezone) {
    for (const auto run : words(dashes)) columns_.emplace_back(run.data() - dashes.data(), run.size());
    names_ = column_names(separated(header), '\t');
    rows_ = sacct_from(separated(header), timezone);
  }

  [[nodiscard]] bool is_sacct() const { return rows_ != nullptr; }
  void all_rows_seen() override { rows_->all_rows_seen(); }

  bool read(std::string_view line, Trace& trace) override {
    const std::string row = separated(line);
    for (const auto& [name, cell] : std::views::zip(names_, split(row, '\t'))) {
      if (cell.ends_with('+') && (name.ends_with("tres") || name == "elapsed"))
        throw Failure("sacct has cut the column {} short; add --parsable2", name);
    }
    return line.starts_with("---") || rows_->read(row, trace);
  }

 private:
  [[nodiscard]] std::string separated(std::string_view line) const {
    Names cells;
    for (const auto& [start, width] : columns_)
      cells.emplace_back(trim(line.substr(std::min(start, line.size()), width)));
    return join(cells, "\t");
  }

  std::vector<std::pair<std::size_t, std::size_t>> columns_;
  Names names_;
  std::unique_ptr<Format> rows_;
};

}  // namespace

std::unique_ptr<Format> sacct_table_from(std::string_view header, std::string_view dashes,
                                         const std::string& timezone) {
  auto table = std::make_unique<SacctTable>(header, dashes, timezone);
  return table->is_sacct() ? std::move(table) : nullptr;
}

std::unique_ptr<Format> sacct_from(std::string_view header, const std::string& timezone) {
  const Names telling{"jobid",   "jobidraw",   "submit", "eligible", "start",    "end",
                      "elapsed", "elapsedraw", "state",  "ncpus",    "alloccpus"};
  for (const char separator : separators) {
    Names names = column_names(header, separator);
    if (std::ranges::count_if(names, [&](const std::string& name) { return contains(telling, name); }) >= 2)
      return std::make_unique<Sacct>(std::move(names), separator, timezone);
  }

  return nullptr;
}

std::unique_ptr<Format> sacct_from(std::string_view first_row, const TraceOptions& options) {
  const Names names = column_names(options.columns, contains(options.columns, "|") ? '|' : ',');
  for (const char separator : separators) {
    auto format = std::make_unique<Sacct>(names, separator, options.timezone);
    if (split(first_row, separator).size() >= std::max<std::size_t>(2, format->cells_needed())) return format;
  }
  return nullptr;
}

}  // namespace ebb::sim
