#include "ebb/cost/calendar.hpp"
#include "world.hpp"

namespace ebb::test {
namespace {

policy::Pool scheduled(const std::string& windows, const std::string& top = "") {
  return *parse_policy(
              top +
              "\npools: {work: {probe: {type: dask, url: 'http://x'}, scaler: {type: process, command: [x]}, "
              "max: 5, shapes: {a: {cores: 1}}, schedule: [" +
              windows + "]}}")
              .pools.at(0);
}

WallTime utc(const std::string& text) { return WallTime(cost::Calendar("UTC").parse(text) * 1ms); }

// When the first window after `time` opens and closes.
void check_window(const policy::Pool& pool, const std::string& time, const std::string& opens,
                  const std::string& closes) {
  INFO(opens);
  const auto before = policy::limits_at(pool, utc(time));
  CHECK(std::pair(before.min, before.until) == std::pair(0, utc(opens)));
  const auto within = policy::limits_at(pool, before.until);
  CHECK(std::pair(within.min, within.until) == std::pair(2, utc(closes)));
  CHECK(policy::limits_at(pool, within.until).min == 0);
}

}  // namespace

TEST_CASE("a window follows the local clock into and out of summer time") {
  const auto office =
      scheduled("{days: mon-fri, from: '08:00', to: '18:00', timezone: Europe/Berlin, min: 2}");
  check_window(office, "2027-03-26 00:00", "2027-03-26 07:00", "2027-03-26 17:00");
  check_window(office, "2027-03-26 17:00", "2027-03-29 06:00", "2027-03-29 16:00");
  check_window(office, "2027-10-29 16:00", "2027-11-01 07:00", "2027-11-01 17:00");
  const auto night =
      scheduled("{days: Saturday, from: 10 pm, to: '6:00', min: 2}", "timezone: Europe/Berlin");
  check_window(night, "2027-03-27 00:00", "2027-03-27 21:00", "2027-03-28 04:00");
  check_window(night, "2027-10-30 00:00", "2027-10-30 20:00", "2027-10-31 05:00");
  // Half past two is skipped in March, and comes twice in October.
  const auto early = scheduled("{days: [sun], from: '02:30', to: '04:00', timezone: Europe/Berlin, min: 2}");
  check_window(early, "2027-03-27 00:00", "2027-03-28 01:00", "2027-03-28 02:00");
  check_window(early, "2027-10-30 00:00", "2027-10-31 00:30", "2027-10-31 03:00");
}

TEST_CASE("the later window wins, and max outranks min") {
  const auto pool = scheduled("{days: fri-mon, min: 4, spare: 1}, {days: 'sat, sun', max: 3}");
  const auto limits = [&](const char* day) {
    const auto found = policy::limits_at(pool, utc(day));
    return std::tuple(found.min, found.max, found.spare);
  };
  CHECK(limits("2027-01-03") == std::tuple(3, 3, 1));
  CHECK(limits("2027-01-04") == std::tuple(4, 5, 1));
  CHECK(limits("2027-01-05") == std::tuple(0, 5, 0));
}

TEST_CASE("a bad window is refused") {
  const auto [window, cause] =
      GENERATE(table<std::string, std::string>({{"{days: t, min: 1}", "not a day"},
                                                {"{days: [], min: 1}", "not a day"},
                                                {"{from: '25:00', min: 1}", "not a time of day"},
                                                {"{timezone: Berlin, min: 1}", "not a time zone"},
                                                {"{min: 6}", "6 is above max, 5"},
                                                {"{days: mon}", "give `min`"}}));
  CHECK_HAS(error_of([&, &window = window] { scheduled(window); }), cause);
}

TEST_CASE("a schedule starts workers on time, and its lower max kills nothing") {
  World world(
      "max: 3, scale_down: {grace: 1h}, shapes: {small: {cores: 1}}, "
      "schedule: [{from: '00:10', to: '00:20', min: 3}, {from: '00:20', to: '01:00', max: 0}]");
  world.read_every = 1h;
  world.run(15min);
  CHECK(world.starts == std::vector(3, Instant(10min)));
  world.submit(1, 10min);
  world.run(9min);
  CHECK(world.machines.size() == 1);
  world.run(2min);
  CHECK(world.machines.empty());
}

}  // namespace ebb::test
