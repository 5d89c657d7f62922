#include <algorithm>
#include <future>
#include <span>

#include <fmt/compile.h>
#include <fmt/format.h>

#include "commands.hpp"
#include "ebb/daemon/control.hpp"
#include "ebb/io/async.hpp"
#include "ebb/model/units.hpp"
#include "ebb/policy/load.hpp"
#include "ebb/store/ledger.hpp"
#include "table.hpp"

namespace ebb::cli {
namespace {

using cost::Rows;

constexpr std::size_t rows_shown = 40;
constexpr int bar_width = 30;

// A date or a time, or so long ago.
Millis time_in(const char* flag, const std::string& text, const cost::Query& query) {
  const bool is_duration = text.find_first_of("-/: ") == std::string::npos && !text.empty() &&
                           std::isalpha(static_cast<unsigned char>(text.back())) != 0;
  try {
    return is_duration ? query.now - parse_duration(text) / 1ms : cost::Calendar(query.timezone).parse(text);
  } catch (const Failure& failure) {
    throw daemon::BadRequest(fmt::format("{}: {}", flag, failure.what()));
  }
}

// Writes a line for each row. There may be a million, so two blocks of them are formatted at a time.
template <class Line>
void print_lines(const Rows& rows, const Line& line) {
  constexpr std::size_t block_rows = 20'000;
  const auto format_block = [&](std::size_t first, fmt::memory_buffer& buffer) {
    buffer.clear();
    for (auto i = first; i < std::min(first + block_rows, rows.order.size()); ++i)
      line(fmt::appender(buffer), *rows.order[i]);
  };
  fmt::memory_buffer one;
  fmt::memory_buffer other;
  for (std::size_t first = 0; first < rows.order.size(); first += 2 * block_rows) {
    auto beside = std::async(std::launch::async, [&] { format_block(first + block_rows, other); });
    format_block(first, one);
    beside.get();
    for (const auto* buffer : {&one, &other}) std::fwrite(buffer->data(), 1, buffer->size(), stdout);
  }
}

bool is_plain(std::string_view key) {
  return std::ranges::all_of(key, [](unsigned char letter) {
    return letter > ' ' && letter < 0x7f && letter != '"' && letter != '\\';
  });
}

void print_json(const Rows& rows, const cost::Row& total, std::optional<double> saved) {
  fmt::print(R"({{"total": {}, {}"rows": [)", to_amount(total.cost()),
             saved ? fmt::format(R"("saved_kwh": {}, )", *saved) : "");
  print_lines(rows, [&](fmt::appender out, const cost::Row& row) {
    fmt::format_to(out, FMT_COMPILE("{}\n  {{\"key\": "), &row == rows.order.front() ? "" : ",");
    if (is_plain(row.key))
      fmt::format_to(out, FMT_COMPILE("\"{}\""), row.key);
    else
      fmt::format_to(out, "{}", io::dump_json(row.key));
    fmt::format_to(
        out,
        FMT_COMPILE(
            R"(, "cost": {}, "busy_cost": {}, "idle_cost": {}, "boot_cost": {}, "seconds": {}, "final": {}, "estimated": {}}})"),
        to_amount(row.cost()), to_amount(row.busy), to_amount(row.idle), to_amount(row.boot), row.seconds,
        row.final, row.estimated);
  });
  fmt::print("\n]}}\n");
}

// A spreadsheet would run a cell that starts like a formula.
std::string csv_cell(const std::string& text) {
  std::string cell = !text.empty() && contains("=+-@", trim(printable(text)).substr(0, 1)) ? "\"'" : "\"";
  for (const char letter : printable(text)) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

void print_csv(const Rows& rows) {
  fmt::print("key,cost,busy_cost,idle_cost,boot_cost,seconds,final,estimated\n");
  print_lines(rows, [](fmt::appender out, const cost::Row& row) {
    fmt::format_to(out, FMT_COMPILE("{},{},{},{},{},{},{},{}\n"), csv_cell(row.key), to_amount(row.cost()),
                   to_amount(row.busy), to_amount(row.idle), to_amount(row.boot), row.seconds, row.final,
                   row.estimated);
  });
}

Names table_row(const cost::Row& row, Money largest) {
  std::string bar;
  Money so_far = 0;
  for (const auto& [part, mark] :
       {std::pair(row.busy, '#'), std::pair(row.idle, '-'), std::pair(row.boot, '.')}) {
    so_far += part;
    if (largest > 0) bar.resize(static_cast<std::size_t>((so_far * bar_width + largest / 2) / largest), mark);
  }
  const auto amount = [](Money money) { return format_amount(to_amount(money)); };
  return {excerpt(row.key, 63),
          (row.estimated ? "~" : "") + amount(row.cost()) + (row.final ? "" : "+"),
          amount(row.busy),
          amount(row.idle),
          amount(row.boot),
          fmt::format("{:.2f}", row.seconds / 3600),
          bar};
}

void print_table(const Rows& all, const cost::Row& total, const std::string& by) {
  const std::size_t shown = by == "day" ? all.order.size() : std::min(rows_shown, all.order.size());
  std::vector<cost::Row> rows(all.begin(), all.begin() + static_cast<std::ptrdiff_t>(shown));
  if (shown < all.order.size()) rows.push_back({fmt::format("({} more)", all.order.size() - shown)});
  for (const auto* row : std::span(all.order).subspan(shown)) rows.back().add(*row);
  Money largest = 0;
  for (const auto& row : rows) largest = std::max(largest, row.cost());
  std::vector<Names> table{{upper(by), "COST", "BUSY", "IDLE", "BOOT", "HOURS", "# busy  - idle  . boot"}};
  for (const auto& row : rows) table.push_back(table_row(row, largest));
  table.push_back(table_row(total, 0));
  fmt::print("{}{}{}", format_table(table), total.final ? "" : "+ still running\n",
             total.estimated ? "~ partly estimated\n" : "");
}

}  // namespace

const Names& groupings() {
  static const Names names{"pool", "shape", "worker", "job", "user", "account", "namespace", "day"};
  return names;
}

int show_cost(const Options& options) {
  const policy::Policy site = policy::load_site(options.policy_file);
  cost::Query query{
      .by = static_cast<cost::Grouping>(std::ranges::find(groupings(), options.by) - groupings().begin()),
      .now = cost::to_millis(io::moment().wall),
      .timezone = site.timezone};
  if (!options.since.empty()) query.since = time_in("--since", options.since, query);
  if (!options.until.empty()) query.until = time_in("--until", options.until, query);
  if (query.until < query.since) throw daemon::BadRequest("--until lies before --since");

  const Rows rows = store::read_costs(site.state_dir / store::database_name, query);
  cost::Row total{"total"};
  for (const auto& row : rows) total.add(row);
  const auto saved = store::read_saved_energy(site.state_dir / store::database_name, query);
  if (options.json)
    print_json(rows, total, saved);
  else if (options.csv)
    print_csv(rows);
  else
    print_table(rows, total, options.by);
  if (saved && !options.json && !options.csv)
    fmt::print("Machines that were off have saved {} kWh.\n", format_amount(*saved));
  return 0;
}

}  // namespace ebb::cli
