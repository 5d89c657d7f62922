#include "plan/packing.hpp"

#include <random>

#include "world.hpp"

namespace ebb::test {
namespace {

// Over every way to split the jobs among workers.
double optimum(const std::vector<Need>& jobs, const std::vector<plan::Offer>& offers) {
  const std::size_t subsets = std::size_t{1} << jobs.size();
  std::vector<double> on_one(subsets, 1e9);
  std::vector<double> best(subsets, 1e9);
  best[0] = 0;
  for (std::size_t set = 1; set < subsets; ++set) {
    Resources sum;
    for (std::size_t job = 0; job < jobs.size(); ++job)
      sum.add(jobs[job].per_piece, static_cast<int>(set >> job & 1));
    for (const auto& offer : offers)
      on_one[set] = std::min(on_one[set], offer.size.holds(sum) ? offer.price : 1e9);
    for (auto part = set; part > 0; part = (part - 1) & set)
      best[set] = std::min(best[set], on_one[part] + best[set ^ part]);
  }
  return best.back();
}

}  // namespace

TEST_CASE("the price of a plan is within 5% of the optimum on average") {
  constexpr int queues = 1000;
  std::mt19937 random(1);
  const auto pick = [&](std::int64_t least, std::int64_t most) {
    return std::uniform_int_distribution(least, most)(random);
  };
  double sum = 0;
  double worst = 0;
  for (int queue = 0; queue < queues; ++queue) {
    plan::PackingProblem problem{.room = {unbounded}};
    for (std::size_t shape = 0, shapes = pick(2, 4); shape < shapes; ++shape) {
      const auto cores = shape == 0 ? 16 : std::int64_t{1} << pick(1, 4);
      const auto memory = shape == 0 ? 64 : cores << pick(1, 3);
      const auto price = static_cast<double>((cores * 8 + memory) * pick(70, 130));
      problem.offers.push_back(
          {.kind = shape, .shape = shape, .size = {cores * one_core, memory}, .price = price});
      problem.room.by_shape.push_back(unbounded);
    }
    std::vector<Need> jobs(pick(2, 9));
    std::vector<Demand> demand;
    for (auto& job : jobs) {
      job.per_piece = {pick(1, std::int64_t{1} << pick(0, 4)) * one_core,
                       pick(1, std::int64_t{1} << pick(1, 5))};
      demand.push_back({"", 1, {demand.size()}});
    }
    problem.needs = jobs;
    for (const auto& each : demand) problem.wants.push_back({&each, 1});
    const double excess = plan::pack(problem).price / optimum(jobs, problem.offers) - 1;
    REQUIRE(excess > -1e-9);
    sum += excess;
    worst = std::max(worst, excess);
  }
  fmt::print("plans cost {:.2f}% above the optimum on average, and {:.1f}% at worst\n", 100 * sum / queues,
             100 * worst);
  CHECK(sum / queues < 0.05);
}

TEST_CASE("under max, less urgent work does not take the room that a wide job waits for") {
  const std::vector<Need> needs{{.per_piece = {one_core}}};
  const Demand wide{"wide", 1, {0, 3, 3}};
  const Demand narrow{"narrow", 1};
  plan::PackingProblem problem{.needs = needs,
                               .wants = {{&wide, 1}, {&narrow, 1}},
                               .offers = {{.size = {one_core}}},
                               .room = {2, {unbounded}},
                               .pool_max = 3};
  CHECK(plan::pack(problem).bins.empty());
  problem.pool_max = 2;  // it can never run
  CHECK(plan::pack(problem).bins.size() == 1);
}

TEST_CASE("a job over unequal workers finds them in any order") {
  const std::vector<Need> needs{{.per_piece = {one_core}}};
  const Demand job{"job", 1, {0, 18, 2}};
  const plan::PackingProblem problem{
      .needs = needs, .wants = {{&job, 1}}, .bins = {{"small", {2 * one_core}}, {"big", {16 * one_core}}}};
  CHECK(plan::pack(problem).placements.at(0).unmet == 0);
}

TEST_CASE("after a shortage the cheap shape is used again, also for a spare") {
  World world(
      "max: 3, spare: 1, scale_down: {grace: 1m}, shapes: {cheap: {cores: 1, price: 1}, dear: {cores: 1, "
      "price: 2}}");
  world.on_start = [&](const std::string& shape) {
    return shape == "cheap" && world.now < Instant{5min} ? StartResult::Outcome::no_capacity
                                                         : StartResult::Outcome::accepted;
  };
  world.run(4min);
  CHECK(std::pair(world.count("cheap"), world.count("dear")) == std::pair(0, 1));
  world.run(10min);
  CHECK(std::pair(world.count("cheap"), world.count("dear")) == std::pair(1, 0));
}

TEST_CASE("owned machines come first, and rented ones after their own grace") {
  World world(
      "max: 9, shapes: {owned: {cores: 1, max: 1}, rented: {cores: 1, price: 1, scale_up: {grace: 1m}}}");
  world.submit(2, 1h);
  world.run(55s);
  CHECK(std::pair(world.count("owned"), world.count("rented")) == std::pair(1, 0));
  world.run(10s);
  CHECK(world.count("rented") == 1);
}

}  // namespace ebb::test
