#include "cli/plot.hpp"
#include "cli/replays.hpp"
#include "cli/table.hpp"
#include "ebb/cost/calendar.hpp"
#include "ebb/cost/price_list.hpp"
#include "ebb/model/naming.hpp"
#include "ebb/model/units.hpp"
#include "ebb/policy/reader.hpp"
#include "ebb/sim/advice.hpp"

namespace ebb::cli {
namespace {

// "60%", or "SHAPE=PRICE".
double buying_share(const std::string& text, const sim::SimulatedPool& simulated,
                    const std::vector<policy::Shape>& on_offer) {
  const auto sides = split(text, '=');
  if (sides.size() == 1 && text.ends_with('%'))
    return per_hour(parse_price(text.substr(0, text.size() - 1))) / 100;
  if (sides.size() != 2)
    throw Failure("expected a share of the rent such as 60%, or SHAPE=PRICE for an hour");
  for (const auto* shapes : {&on_offer, &simulated.pool.shapes}) {
    const auto shape = std::ranges::find(*shapes, sides[0], &policy::Shape::name);
    if (shape != shapes->end() && shape->price > 0)
      return per_hour(parse_price(sides[1])) / per_hour(shape->price.value_or(1));
  }
  throw Failure("no shape '{}' has a fixed price", excerpt(sides[0]));
}

sim::Question question_of(const Options& options, const sim::SimulatedPool& simulated) {
  sim::Question question;
  if (!options.prices.empty())
    question.on_offer =
        cost::read_price_list(policy::read_file(options.prices, cost::max_price_list_bytes), options.prices);
  if (!options.wait.empty())
    question.mean_wait = as_bad_input("--wait: ", [&] { return parse_duration(options.wait); });
  if (!options.buy.empty())
    question.buying_share =
        as_bad_input("--buy: ", [&] { return buying_share(options.buy, simulated, question.on_offer); });
  return question;
}

// Shapes must differ within the part of their names that their workers carry.
std::string name_for(const policy::Shape& shape) {
  if (policy::is_name(shape.name) && Naming::slug(shape.name).size() == shape.name.size()) return shape.name;
  return fmt::format("c{}-{}", shape.size.millicores / one_core, digest(shape.name, 4));
}

std::string advised_yaml(const sim::Advice& advice, const sim::SimulatedPool& present,
                         const sim::Question& question) {
  const policy::Pool& pool = advice.pool.pool;
  std::string yaml = yaml_of(pool.shapes.front().scale_down) + "\n";
  if (question.on_offer.empty()) {
    for (const auto& shape : present.pool.shapes) {
      if (pool.find_shape(shape.name) == nullptr)
        yaml += fmt::format("# and take out the shape {}\n", shape.name);
    }
    return yaml;
  }
  yaml += fmt::format("max: {}\nshapes:\n", pool.max);
  for (const auto& shape : pool.shapes) {
    yaml += fmt::format(
        "  {}: {{cores: {}{}{}, price: {}}}{}\n", name_for(shape), format_cores(shape.size.millicores),
        shape.size.memory > 0 ? fmt::format(", memory: {}MiB", shape.size.memory / mebibyte) : "",
        shape.gpus > 0 ? fmt::format(", gpus: {}", shape.gpus) : "", per_hour(shape.price.value_or(0)),
        name_for(shape) == shape.name ? "" : "  # " + printable(shape.name));
  }
  return yaml;
}

std::vector<Bill> bills_of(const sim::Advice& advice) {
  return {{"always_on", "always on, as recorded", &advice.always_on},
          {"time_out", "a plain time-out of " + format_duration(sim::plain_time_out), &advice.time_out},
          {"present", "ebb, with your policy", &advice.present},
          {"advised", "ebb, as advised", &advice.advised}};
}

io::Json json_of_advice(const sim::Advice& advice, const std::string& yaml) {
  io::Json json{{"yaml", yaml},
                {"wanted_wait_seconds", to_seconds(advice.mean_wait)},
                {"meets_wait", advice.meets_wait},
                {"buy", io::Json::array()}};
  for (const auto& bill : bills_of(advice)) json[bill.key] = json_of(*bill.outcome);
  for (const char* key : {"used_hours", "wasted_hours", "starts", "peak_workers"})
    json["always_on"].erase(key);
  for (const char* key : {"mean_wait_seconds", "p95_wait_seconds"}) {
    if (advice.always_on.mean_wait_seconds < 0) json["always_on"][key] = nullptr;
  }
  for (const auto& shape : advice.pool.pool.shapes) json["shapes"].push_back(shape.name);
  for (const auto& each : advice.purchases)
    json["buy"].push_back({{"shape", each.shape}, {"machines", each.machines}, {"saving", each.saving}});
  return json;
}

void print_advice(const sim::Advice& advice, const sim::Question& question, const sim::Trace& trace) {
  const cost::Calendar calendar(advice.pool.timezone);
  fmt::print("The last third of the history: {}, from {} to {}. The advice was chosen on the rest.\n\n",
             counted(advice.advised.jobs, "job"), calendar.day_of(advice.from),
             calendar.day_of(advice.until));
  std::vector<Names> rows{
      {"", "BILL", "WORK", "UNUSED CORES", "IDLE NODES", "BOOTS", "MEAN WAIT", "P95 WAIT"}};
  for (const auto& bill : bills_of(advice)) {
    const sim::Outcome& outcome = *bill.outcome;
    const auto wait = [](double time) { return time < 0 ? "-" : seconds(time); };
    rows.push_back({bill.title, format_amount(outcome.cost), format_amount(outcome.split.work),
                    format_amount(outcome.split.unused), format_amount(outcome.split.idle),
                    format_amount(outcome.split.boot), wait(outcome.mean_wait_seconds),
                    wait(outcome.p95_wait_seconds)});
    if (!outcome.skipped.empty()) rows.back().push_back("without " + describe(outcome.skipped));
  }
  fmt::print("{}\n", format_table(rows));
  if (!trace.skipped.empty()) fmt::print("Rows skipped: {}.\n", describe(trace.skipped));
  const auto beside = [&](const sim::Outcome& other) {
    const double share = other.cost > 0 ? advice.advised.cost / other.cost - 1 : 0;
    return fmt::format("{:.0f}% {}", 100 * std::abs(share), share > 0 ? "more" : "less");
  };
  fmt::print("As advised, the bill is {} than always on, and {} than with a time-out.\n",
             beside(advice.always_on), beside(advice.time_out));
  if (!advice.meets_wait)
    fmt::print("Nothing reaches a mean wait of {}; this comes nearest.\n", format_duration(advice.mean_wait));
  if (question.buying_share && advice.purchases.empty())
    fmt::print("At that price, no machine is worth buying.\n");
  for (const auto& each : advice.purchases)
    fmt::print("Buy or reserve {} of {}, which would have {} {}.\n", each.machines, printable(each.shape),
               each.saving < 0 ? "lost" : "saved another", format_amount(std::abs(each.saving)));
  fmt::print("\n# For pool {}, at a mean wait of {}:\n", advice.pool.pool.name,
             format_duration(advice.mean_wait));
}

}  // namespace

int advise(const Options& options) {
  const ReplayInput input = read_replay_input(options);
  sim::Question question = question_of(options, input.simulated);
  const sim::Advice advice = [&] {
    Progress progress;
    question.on_progress = [&](double share) { progress.show(share, fmt::format("{:.0f}%", 100 * share)); };
    return sim::advise(input.trace, input.simulated, input.setup, question);
  }();
  require_jobs(advice.advised.jobs, all_skipped(input.trace, advice.advised), options);
  const std::string yaml = advised_yaml(advice, input.simulated, question);
  if (!options.json) print_advice(advice, question, input.trace);
  fmt::print("{}", options.json ? io::dump_json(json_of_advice(advice, yaml), 2) + "\n" : yaml);
  if (!options.plot.empty()) plot(bills_of(advice), options.plot);
  return 0;
}

}  // namespace ebb::cli
