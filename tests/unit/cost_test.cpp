#include <boost/algorithm/string/replace.hpp>

#include "check.hpp"
#include "ebb/cost/price_list.hpp"
#include "ebb/cost/price_text.hpp"
#include "ebb/cost/tally.hpp"
#include "property.hpp"
#include "world.hpp"

namespace ebb::test {
namespace {

constexpr Millis a_minute = 60'000;
constexpr Millis a_day = 24 * an_hour;

PricePoints prices_in(const std::string& text, const policy::PriceFeed& feed = {}) {
  return cost::read_prices(text, "p.csv", feed, cost::Calendar("Europe/Berlin"));
}

Millis pick_time() { return Millis{pick(0, 3000)} * a_minute + pick(0, 59'999); }

cost::Life pick_life() {
  cost::Life life{fmt::format("pool{}", pick(0, 2)), "shape", fmt::format("w{}", pick(0, 3)),
                  pick(0, 1) == 0 ? "" : "team"};
  Millis time = pick_time();
  life.spans.push_back({time, pick(0, 3) == 0 ? Phase::queued : Phase::boot});
  for (int spans = pick(0, 4); spans > 0; --spans)
    life.spans.push_back({time += pick_time() / 9 + 1, pick(0, 1) == 0 ? Phase::busy : Phase::idle});
  if (pick(0, 3) > 0) life.ended = time + pick_time() / 9;
  life.minimum = pick(0, 1) * pick_time();
  for (int runs = pick(0, 4); runs > 0; --runs) {
    Run& run = life.runs.emplace_back(
        Run{std::to_string(pick(1, 9)), "user", "", pick_time(), {}, pick(0, whole_share)});
    if (pick(0, 3) > 0) run.ended = run.began + pick_time() / 3;
  }
  std::ranges::sort(life.runs, {}, &Run::began);
  return life;
}

cost::Row total_of(const std::vector<cost::Life>& lives, const cost::History& prices, cost::Query query) {
  query.now = 5 * a_day;
  cost::Tally tally(query);
  for (const auto& life : lives) tally.add(life, prices);
  cost::Row total;
  for (const auto& row : std::move(tally).rows()) total.add(row);
  return total;
}

}  // namespace

TEST_CASE("a worker's cost is the integral of the prices that held") {
  const auto cost_of = [](const cost::History& history, Millis until = an_hour) {
    return to_amount(history.cost(0, until));
  };
  cost::History fixed;
  fixed.merge({{2 * an_hour, parse_price("1.2")}});
  CHECK(cost_of(fixed) == 1.2);
  cost::History spot;
  spot.merge({{0, price_of_one}, {30 * a_minute, 2 * price_of_one}});
  CHECK(cost_of(spot) == 1.5);
  spot.merge({{40 * a_minute, 2 * price_of_one}, {45 * a_minute, 3 * price_of_one}});
  CHECK(cost_of(spot) == 1.75);
  CHECK(cost_of(spot, 30 * a_minute) == 0.5);
}

TEST_CASE("jobs pay for their shares, never more than the node, and a short life pays its minimum") {
  cost::History prices;
  prices.merge({{0, 60 * price_of_one}});
  const cost::Life life{.ended = 30 * a_minute,
                        .minimum = an_hour,
                        .spans = {{0, Phase::boot}, {10 * a_minute, Phase::busy}},
                        .runs = {{"cores", "", "", 10 * a_minute, 30 * a_minute, 750'000},
                                 {"memory", "", "", 20 * a_minute, {}, 750'000}}};
  cost::Tally tally({.by = {cost::Grouping::job}});
  tally.add(life, prices);
  std::map<std::string, double> costs;
  for (const auto& row : std::move(tally).rows())
    costs[std::string(row.parts().at(0))] = to_amount(row.cost());
  CHECK(costs ==
        std::map<std::string, double>{{"(boot)", 10}, {"cores", 12.5}, {"memory", 5}, {"(idle)", 32.5}});
}

TEST_CASE("idle and boot time is spread within its pool, and a filter keeps one payer's part") {
  cost::History prices;
  prices.merge({{0, 60 * price_of_one}});
  const std::vector<cost::Life> lives{
      {.pool = "a",
       .ended = an_hour,
       .spans = {{0, Phase::boot}, {10 * a_minute, Phase::busy}},
       .runs = {{"1", "ana", "bio", 10 * a_minute, 20 * a_minute},
                {"2", "bo", "bio", 20 * a_minute, 40 * a_minute}}},
      {.pool = "b", .ended = an_hour, .spans = {{0, Phase::idle}}},
      {.pool = "c/ana/x", .user = "ana", .ended = 5 * a_minute, .spans = {{0, Phase::boot}}}};
  const auto total = [&](const cost::Query& query) {
    return to_amount(total_of(lives, prices, query).cost());
  };
  using enum cost::Grouping;
  CHECK(total({.only = {{user, "ana"}}}) == 15);
  CHECK(total({.only = {{user, "ana"}}, .spread = true}) == Approx(25));
  CHECK(total({.only = {{account, "bio"}}, .spread = true}) == 60);
  CHECK(total({.by = {user}, .only = {{pool, "c"}}}) == 5);
  CHECK(total({.only = {{user, "(idle)"}}, .spread = true}) == 60);
}

TEST_CASE("no way of cutting, grouping or updating changes a total") {
  CHECK(holds("totals", [] {
    std::vector<PricePoints> updates(static_cast<std::size_t>(pick(1, 5)));
    for (auto& update : updates) {
      for (int points = pick(1, 4); points > 0; --points) {
        const Millis time = Millis{pick(0, 40)} * an_hour;
        update[time] = time % 7 * 123'456'789;
      }
    }
    cost::History in_order;
    cost::History shuffled;
    for (const auto& update : updates) in_order.merge(update);
    std::shuffle(updates.begin(), updates.end(), std::mt19937(static_cast<unsigned>(pick(0, 999))));
    for (const auto& update : updates) shuffled.merge(update);
    shuffled.merge(updates.front());

    std::vector<cost::Life> lives(static_cast<std::size_t>(pick(1, 5)));
    std::ranges::generate(lives, pick_life);
    const Money total = total_of(lives, in_order, {}).cost();
    const Millis cut = pick_time();
    for (int grouping = 0; grouping <= static_cast<int>(cost::Grouping::day); ++grouping) {
      const auto by = static_cast<cost::Grouping>(grouping);
      const cost::Row whole = total_of(lives, shuffled, {.by = {by}, .timezone = "Asia/Kolkata"});
      RC_ASSERT(bool(whole.busy + whole.idle + whole.boot == total && whole.busy >= 0 && whole.idle >= 0 &&
                     whole.boot >= 0));
      const auto other = static_cast<cost::Grouping>(pick(0, static_cast<int>(cost::Grouping::day)));
      for (const bool spread : {false, true})
        RC_ASSERT(bool(total_of(lives, shuffled, {.by = {by, other}, .spread = spread}).cost() == total));
      RC_ASSERT(bool(total_of(lives, shuffled, {.by = {by}, .until = cut}).cost() +
                         total_of(lives, shuffled, {.by = {by}, .since = cut}).cost() ==
                     total));
    }
  }));
}

TEST_CASE("a price file reads the same however it was saved") {
  const std::string clean = "time,price\n2027-01-02T09:00:00Z,0.5\n2027-01-13T12:30:00Z,1.25\n";
  const auto expected = prices_in(clean);
  CHECK(expected == PricePoints{{1798880400000, 500'000'000}, {1799843400000, 1'250'000'000}});
  for (const auto& text :
       Names{"\xef\xbb\xbf" + boost::replace_all_copy(clean, "\n", "\r\n"),
             boost::replace_all_copy(clean, "\n", "\r"),
             "Spot prices, by the hour\n\nPRICE;Time\n0,5;02.01.2027 10:00\n;\n1,250;13.01.2027 13:30:00\n",
             "Time\tPrice\tNote\n1/2/2027 10:00 AM\t$0.50\ta,b\n1/13/27 1:30 PM\t1.2500000000004\n",
             "\"time\",\"price\"\n02/01/2027 10:00,\"0,5\"\n13/01/2027 13:30,\"1,25\"\n",
             "time, price\n\"Jan 2, 2027 09:00 UTC\", 5e-1\n13-Jan-2027 14:30+02:00, 1.25\n",
             "time,price\n46389.416666667,0.5\n46400.5625,1.25",
             "time,price\n1799843400,1.25\n2027/01/02 10:00,.5"}) {
    INFO(text);
    CHECK(prices_in(text) == expected);
  }
}

TEST_CASE("a bad or ambiguous price is refused with its line") {
  const auto error = [](const std::string& row) {
    return error_of([&] { prices_in("time,price\n\n" + row); });
  };
  CHECK_HAS(error("2027-01-01,-1"), "p.csv:3: the price -1 is negative");
  CHECK_HAS(error("2027-01-01,n/a"), "p.csv:3: 'n/a' is not a price");
  CHECK_HAS(error("2027-01-01,0,5"), "p.csv:3: the row has more cells");
  CHECK_HAS(error("2027-02-30,1"), "p.csv:3: '2027-02-30' is not a time");
  CHECK_HAS(error("01/02/2027,1"), "could be 2027-01-02 or 2027-02-01");
  CHECK_HAS(error("2027-01-01,\"1,234\""), "could be 1.234 or 1234");
  CHECK_HAS(error("2027-10-31 02:30,1"), "could be 2027-10-31T02:30:00+02:00 or 2027-10-31T02:30:00+01:00");
  CHECK_HAS(error_of([] { prices_in(""); }), "no line names the columns");
}

TEST_CASE("AWS's zones are kept apart") {
  const std::string reply = R"({"SpotPriceHistory": [
      {"AvailabilityZone": "a", "InstanceType": "m", "SpotPrice": "0.25", "Timestamp": "2027-01-02T09:00:00+00:00"},
      {"AvailabilityZone": "b", "InstanceType": "m", "SpotPrice": "0.50", "Timestamp": "2027-01-02T09:00:00.000Z"}]})";
  CHECK(prices_in(reply, {.zone = "b"}) == PricePoints{{1798880400000, 500'000'000}});
  CHECK_HAS(error_of([&] { prices_in(reply); }), "set `zone` to one of a, b");
  CHECK_HAS(error_of([&] { prices_in(reply, {.instance_type = "x"}); }), "set `instance_type` to one of m");
}

TEST_CASE("days and months follow the time zone, also into summer time") {
  const cost::Calendar berlin("Europe/Berlin");
  const Millis noon = berlin.parse("2027-03-28 12:00");
  CHECK(berlin.start_of_day(noon, 1) - berlin.start_of_day(noon) == 23 * an_hour);
  CHECK(berlin.start_of_month(noon) == berlin.parse("2027-02-28T23:00Z"));
}

TEST_CASE("endless demand stays within the budget, booting workers included, and idle workers make room") {
  const auto within = [](int budget) {
    return fmt::format(
        "max: 99, budget: {{per_hour: {}}}, {}", budget,
        "scale_down: {grace: 1h}, shapes: {small: {cores: 1, price: 1}, big: {cores: 8, price: 4}}");
  };
  World world(within(10));
  world.submit(300, 20s);
  world.run(5s);
  CHECK(std::pair(world.count("big"), world.count("small")) == std::pair(2, 2));
  CHECK_HAS(world.explain(), "budget of 10 per hour allows no more workers");
  world.reload(within(2));
  world.run(1min);
  CHECK(world.count("big") * 4 + world.count("small") == 2);
  world.reload(within(4));
  world.cluster().scheduler.cancel_waiting();
  world.submit(1, 1h, {8 * one_core});
  world.run(1min);
  CHECK(std::pair(world.count("big"), world.count("small")) == std::pair(1, 0));
}

TEST_CASE("prices of several zones never mix") {
  const std::string two_zones =
      "time,zone,price\n2026-01-01T00:00:00Z,north-a,1\n2026-01-01T00:10:00Z,north-b,9\n";
  policy::PriceFeed feed;
  CHECK_HAS(error_of([&] { prices_in(two_zones, feed); }), "set `zone` to one of north-a, north-b");
  feed.zone = "north-a";
  CHECK(prices_in(two_zones, feed) == prices_in("time,price\n2026-01-01T00:00:00Z,1"));
  CHECK_HAS(error_of([&] { prices_in("time,price\n2026-01-01,1", feed); }), "the file has no such column");
}

TEST_CASE("prices as AWS's text, with a sum, or with a note of two lines") {
  const std::string text =
      GENERATE("SPOTPRICEHISTORY\tus-east-1a\tm5.large\tLinux/UNIX\t0.500000\t2026-01-01T00:00:00+00:00\n",
               "SPOTPRICEHISTORY\tus-east-1a\tuse1-az1\tm5.large\tLinux/UNIX\t0.5\t2026-01-01T00:00:00Z\r\n",
               "Time,Price\n2026-01-01T00:00:00Z,0.5\nTotal,0.5\n",
               "time,note,price\n2026-01-01T00:00:00Z,\"one,\r\nand \"\"two\"\"\",0.5\n");
  CHECK(prices_in(text) == prices_in("time,price\n2026-01-01T00:00:00Z,0.5"));
}

TEST_CASE("a price list, as people and the clouds' tools write it") {
  const std::string text = GENERATE(
      "name,cores,memory,price\nm5.large,2,8,0.096\n",
      "\xef\xbb\xbfOur prices\r\n\r\nNAME;vCPUs;Memory;Price\r\nm5.large;2;8 "
      "GiB;0,096\r\n;;;\r\nTotal;2;;0,096\r\n",
      "Name,API Name,Instance Memory,vCPUs,On Demand\nM5 Large,m5.large,8 GiB,2 vCPUs,$0.096 hourly\n"
      "X,x.huge,1 GiB,1 vCPUs,unavailable\n",
      "name\tguestCpus\tmemoryMb\tprice\nm5.large\t2\t8192\t0.096\n",
      "\"FormatVersion\",\"v1.0\"\n\"TermType\",\"PricePerUnit\",\"Instance "
      "Type\",\"vCPU\",\"Memory\",\"Operating System\"\n"
      "OnDemand,0.096,m5.large,2,8 GiB,Linux\nOnDemand,0.188,m5.large,2,8 "
      "GiB,Windows\nReserved,0.06,m5.large,2,8 GiB,Linux\n",
      R"({"PriceList": [{"product": {"attributes": {"instanceType": "m5.large", "vcpu": "2", "memory": "8 GiB"}},
        "terms": {"OnDemand": {"a": {"priceDimensions": {"b": {"pricePerUnit": {"USD": "0.0960000000"}}}}}}}]})");
  const auto shapes = cost::read_price_list(text, "list");
  REQUIRE(shapes.size() == 1);
  CHECK(shapes[0].name == "m5.large");
  CHECK(shapes[0].size == Resources{2 * one_core, 8192 * mebibyte});
  CHECK(shapes[0].price == parse_price("0.096"));
}

TEST_CASE("a price list that cannot be trusted is refused at its line") {
  const auto error_in = [](const char* text) {
    return error_of([&] { cost::read_price_list(text, "list"); });
  };
  CHECK_HAS(error_in("name,cores,price\na,2,1\na,2,3\n"), "list:3: a has a second price");
  CHECK_HAS(error_in("name,cores,price\na,2,cheap\n"), "list:2: ");
  CHECK_HAS(error_in("name,cores,price\na,2,1 2 3\n"), "list:2: ");
  CHECK_HAS(error_in("name,cores\na,2\n"), "price");
  CHECK_HAS(error_in("{}"), "not what `aws pricing get-products` prints");
}

}  // namespace ebb::test
