#include <algorithm>
#include <future>
#include <ranges>
#include <span>

#include <fmt/compile.h>
#include <fmt/format.h>
#include <unistd.h>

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

void print_text(fmt::appender out, std::string_view text) {
  if (is_plain(text))
    fmt::format_to(out, FMT_COMPILE("\"{}\""), text);
  else
    fmt::format_to(out, "{}", io::dump_json(text));
}

std::string key_of(const std::vector<std::string_view>& parts, const cost::Query& query) {
  return fmt::format("{}", fmt::join(std::span(parts).first(query.by.size()), " "));
}

void print_json(const Rows& rows, const cost::Query& query, const cost::Row& total,
                std::optional<double> saved) {
  fmt::print(R"({{"total": {}, {}"rows": [)", to_amount(total.cost()),
             saved ? fmt::format(R"("saved_kwh": {}, )", *saved) : "");
  const auto columns = query.columns();
  print_lines(rows, [&](fmt::appender out, const cost::Row& row) {
    fmt::format_to(out, FMT_COMPILE("{}\n  {{\"key\": "), &row == rows.order.front() ? "" : ",");
    if (columns.size() == 1) {
      print_text(out, row.key);
    } else {
      const auto parts = row.parts();
      print_text(out, key_of(parts, query));
      for (const auto& [column, part] : std::views::zip(columns, parts)) {
        fmt::format_to(out, FMT_COMPILE(", \"{}\": "), name_of(column));
        print_text(out, part);
      }
    }
    fmt::format_to(
        out,
        FMT_COMPILE(
            R"(, "cost": {}, "busy_cost": {},  "idle_cost": {}, "unused_cost": {}, "boot_cost": {}, "seconds": {}, "final": {}, "estimated": {}}})"),
        to_amount(row.cost()), to_amount(row.busy), to_amount(row.idle), to_amount(row.unused),
        to_amount(row.boot), row.seconds, row.final, row.estimated);
  });
  fmt::print("\n]}}\n");
}

std::string format_money(Money money) { return format_amount(to_amount(money)); }

// A spreadsheet would run a cell that starts like a formula.
std::string csv_cell(std::string_view text) {
  std::string cell = !text.empty() && contains("=+-@", trim(printable(text)).substr(0, 1)) ? "\"'" : "\"";
  for (const char letter : printable(text)) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

// Whose a job is comes last, so that the other columns stand where they do for any other key.
void print_csv(const Rows& rows, const cost::Query& query) {
  const auto columns = query.columns();
  const std::size_t keys = query.by.size();
  std::string heading = "cost,busy_cost,idle_cost,boot_cost,seconds,final,estimated";
  for (const auto column : query.by | std::views::reverse)
    heading.insert(0, (keys == 1 ? "key" : name_of(column)) + ",");
  for (const auto column : columns | std::views::drop(keys)) heading += "," + name_of(column);
  fmt::print("{}\n", heading);
  print_lines(rows, [&](fmt::appender out, const cost::Row& row) {
    const auto parts = row.parts();
    for (const auto part : parts | std::views::take(keys))
      fmt::format_to(out, FMT_COMPILE("{},"), csv_cell(part));
    fmt::format_to(out, FMT_COMPILE("{},{},{},{},{:.3f},{},{}"), format_money(row.cost()),
                   format_money(row.busy), format_money(row.idle), format_money(row.boot), row.seconds,
                   row.final, row.estimated);
    for (const auto part : parts | std::views::drop(keys))
      fmt::format_to(out, FMT_COMPILE(",{}"), csv_cell(part));
    *out = '\n';
  });
}

Names table_row(const cost::Row& row, std::size_t columns, Money largest) {
  std::string bar;
  Money so_far = 0;
  for (const auto& [part, mark] :
       {std::pair(row.busy, '#'), std::pair(row.idle, '-'), std::pair(row.boot, '.')}) {
    so_far += part;
    if (largest > 0) bar.resize(static_cast<std::size_t>((so_far * bar_width + largest / 2) / largest), mark);
  }
  Names cells;
  for (const auto part : row.parts()) cells.push_back(excerpt(part, 63));
  cells.resize(columns);
  cells.insert(cells.end(), {(row.estimated ? "~" : "") + format_money(row.cost()) + (row.final ? "" : "+"),
                             format_money(row.busy), format_money(row.idle), format_money(row.boot),
                             fmt::format("{:.2f}", row.seconds / 3600), bar});
  return cells;
}

void print_table(const Rows& all, const cost::Query& query, const cost::Row& total) {
  const std::size_t shown =
      query.by.front() == cost::Grouping::day ? all.order.size() : std::min(rows_shown, all.order.size());
  std::vector<cost::Row> rows(all.begin(), all.begin() + static_cast<std::ptrdiff_t>(shown));
  if (shown < all.order.size()) rows.push_back({fmt::format("({} more)", all.order.size() - shown)});
  for (const auto* row : std::span(all.order).subspan(shown)) rows.back().add(*row);
  Money largest = 0;
  for (const auto& row : rows) largest = std::max(largest, row.cost());
  const auto columns = query.columns();
  std::vector<Names> table(1);
  for (const auto column : columns) table[0].push_back(upper(name_of(column)));
  table[0].insert(table[0].end(), {"COST", "BUSY", "IDLE", "BOOT", "HOURS", "# busy  - idle  . boot"});
  for (const auto& row : rows) table.push_back(table_row(row, columns.size(), largest));
  table.push_back(table_row(total, columns.size(), 0));
  fmt::print("{}{}{}", format_table(table), total.final ? "" : "+ still running\n",
             total.estimated ? "~ partly estimated\n" : "");
  if (total.unused > 0)
    fmt::print("Of IDLE, {} is unused cores on busy nodes, and {} idle nodes.\n", format_money(total.unused),
               format_money(total.idle - total.unused));
}

cost::Query query_of(const Options& options, const std::string& timezone) {
  cost::Query query{
      .by = {}, .now = cost::to_millis(io::moment().wall), .timezone = timezone, .spread = options.spread};
  for (const auto& name : options.by) {
    if (!std::ranges::contains(query.by, cost::grouping_named(name)))
      query.by.push_back(cost::grouping_named(name));
  }
  for (const auto& [name, wanted] : options.only) {
    if (!wanted.empty()) query.only[cost::grouping_named(name)] = name == "account" ? lower(wanted) : wanted;
  }
  if (!options.since.empty()) query.since = time_in("--since", options.since, query);
  if (!options.until.empty()) query.until = time_in("--until", options.until, query);
  if (query.until < query.since) throw daemon::BadRequest("--until lies before --since");
  return query;
}

// For a user who may not read the ledger.
Rows ask_for_own_costs(const std::filesystem::path& state_dir, const cost::Query& query) {
  io::Json request{
      {"command", "cost"}, {"since", std::max<Millis>(0, query.since)}, {"spread", query.spread}};
  if (query.until != cost::open_ended) request["until"] = std::max<Millis>(0, query.until);
  for (const auto key : query.by) request["by"].push_back(name_of(key));
  for (const auto& [key, wanted] : query.only) request["only"][name_of(key)] = wanted;
  const io::Json reply = daemon::ask_as_user(state_dir, request);
  Rows rows;
  auto& storage = *rows.storage.emplace_back(std::make_unique<std::deque<cost::Row>>());
  for (const auto& row : reply.at("rows")) {
    const auto money = [&](const char* key) {
      return static_cast<Money>(row.at(key).get<double>() * static_cast<double>(money_of_one));
    };
    rows.order.push_back(&storage.emplace_back(join(row.at("key"), std::string_view("\0", 1)), money("busy"),
                                               money("idle"), money("boot"), row.at("seconds"),
                                               row.at("final"), row.at("estimated"), money("unused")));
  }
  return rows;
}

}  // namespace

int show_cost(const Options& options) {
  const policy::Policy site = policy::load_site(options.policy_file);
  const cost::Query query = query_of(options, site.timezone);
  const auto ledger = site.state_dir / store::database_name;
  const bool is_closed = ::access(ledger.c_str(), R_OK) != 0 && errno == EACCES;
  const Rows rows = is_closed ? ask_for_own_costs(site.state_dir, query) : store::read_costs(ledger, query);
  cost::Row total{"total"};
  for (const auto& row : rows) total.add(row);
  const auto saved =
      is_closed || !query.only.empty() ? std::nullopt : store::read_saved_energy(ledger, query);
  if (options.json)
    print_json(rows, query, total, saved);
  else if (options.csv)
    print_csv(rows, query);
  else
    print_table(rows, query, total);
  if (saved && !options.json && !options.csv)
    fmt::print("Machines that were off have saved {} kWh.\n", format_amount(*saved));
  return 0;
}

}  // namespace ebb::cli
