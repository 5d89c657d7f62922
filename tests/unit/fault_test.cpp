// The seeded fault simulation. World checks the safety rules all along.
#include "world.hpp"

namespace ebb::test {
namespace {

class Storm {
 public:
  explicit Storm(std::uint64_t seed)
      : random_(seed), world_(some_policy(), static_cast<World::Layout>(seed % 3), seed) {}

  [[nodiscard]] const World& world() const { return world_; }

  void rage() {
    world_.read_every = 15s;
    if (one_in(3) && !world_.fleet().picks_nodes()) {
      // Capacity that is not ours.
      auto& stranger = world_.scheduler.add("stranger", 0, Gate::none, world_.now);
      stranger.member.free = {one_core};
      world_.scheduler.bring_up(stranger);
    }
    for (int gusts = between(5, 25); gusts > 0; --gusts) {
      change_the_weather();
      for (int jobs = between(0, 6); jobs > 0; --jobs) {
        submit_a_job();
        world_.run(between(0, 4000) * 1ms);
      }
      strike();
      world_.run(between(1, 30'000) * 1ms);
    }
  }

  void calm_down() {
    world_.fault_rate = 0;
    world_.boot = 5s;
    world_.latency = 100ms;
    world_.list_lag = 0s;
    world_.omission_rate = 0;
    world_.blind = world_.keeps_results = false;
    world_.budget = 1000;
    world_.scheduler.cancel_waiting();
    world_.submit({{3 * one_core}}, 1s);
    world_.reload(fmt::format("max: 8, min: {}, spare: {}, scale_down: {{grace: 10s}}, {}", between(0, 3),
                              between(0, 2), shapes));
    world_.run(8min);
    const auto moves = std::pair(world_.starts.size(), world_.stops);
    world_.run(2min);

    const auto wanted = std::max(world_.limits().min, world_.limits().spare);
    if (world_.scheduler.waiting_jobs() > 0) throw Failure("work still waits: {}", world_.explain());
    for (const auto& [name, machine] : world_.machines) {
      if (world_.fleet().find(name) == nullptr) throw Failure("{} has leaked", name);
    }
    if (std::ssize(world_.machines) != wanted || world_.fleet().workers().size() != world_.machines.size()) {
      throw Failure("{} machines and {} workers are left, not {}: {}", world_.machines.size(),
                    world_.fleet().workers().size(), wanted, world_.explain());
    }
    if (moves != std::pair(world_.starts.size(), world_.stops)) throw Failure("workers still come and go");
  }

 private:
  static constexpr const char* shapes =
      "scale_up: {retry: 1s, boot_timeout: 45s}, "
      "shapes: {small: {cores: 2, memory: 4Gi, price: 1}, big: {cores: 8, memory: 32Gi, price: 3, max: 3}}";

  int between(int least, int most) {
    return least + static_cast<int>(random_() % static_cast<unsigned>(most - least + 1));
  }
  bool one_in(int cases) { return between(1, cases) == 1; }

  std::string some_policy() {
    const int max = between(1, 8);
    std::string text = fmt::format("max: {}, ", max);
    for (const char* key : {"min", "spare"})
      text += fmt::format("{}: {}, ", key, one_in(3) ? between(0, max) : 0);
    text += one_in(3) ? fmt::format("scale_down: {{grace: auto, wait_weight: {}}}, ", 1 << between(0, 10))
                      : fmt::format("scale_down: {{grace: {}s}}, ", between(0, 15));
    if (one_in(4)) text += fmt::format("max_age: {}s, ", between(30, 200));
    if (one_in(3))
      text += fmt::format("schedule: [{{from: '00:03', to: '00:06', max: {}}}], ", between(0, 10));
    return text + shapes;
  }

  void change_the_weather() {
    world_.fault_rate = one_in(2) ? 0 : between(1, 30) / 100.0;
    world_.boot = between(0, one_in(8) ? 90 : 20) * 1s;
    world_.latency = between(0, 1000) * 1ms;
    world_.list_lag = one_in(3) ? between(1, 30) * 1s : 0s;
    world_.omission_rate = one_in(5) ? between(1, 100) / 100.0 : 0;
    world_.blind = one_in(12);
    world_.keeps_results = one_in(6);
  }

  void submit_a_job() {
    sim::Request request{{between(1, one_in(4) ? 9 : 2) * one_core}};
    request.piece.memory = between(0, 5) * mebibyte * 1024;
    request.pieces = one_in(5) ? between(2, 4) : 1;
    request.exclusive = one_in(8);
    request.placeable = !one_in(30);
    world_.submit(request, between(100, 40'000) * 1ms);
  }

  void strike() {
    if (one_in(8)) world_.reload(some_policy());
    if (one_in(15)) world_.budget = between(0, 12);
    if (one_in(12)) world_.wall_at_zero += between(-7200, 7200) * 1s;
    if (one_in(8) && !world_.machines.empty())
      world_.lose(std::next(world_.machines.begin(), between(0, static_cast<int>(world_.machines.size()) - 1))
                      ->first);
    if (const bool keeps_state = one_in(2); one_in(6)) world_.crash(keeps_state, between(0, 20'000) * 1ms);
  }

  std::mt19937_64 random_;
  World world_;
};

void weather(std::uint64_t first_seed, std::uint64_t seeds) {
  std::size_t starts = 0;
  for (auto seed = first_seed; seed < first_seed + seeds; ++seed) {
    Storm storm(seed);
    const std::string error = error_of([&] {
      storm.rage();
      storm.calm_down();
    });
    starts += storm.world().starts.size();
    if (error.empty()) continue;
    FAIL_CHECK(fmt::format("{}seed {}: {}; to see its journal: unit_tests [one_fault_seed] --rng-seed {}",
                           seeds == 1 ? storm.world().journal : "", seed, error, seed));
  }
  CHECK(starts > 5 * (seeds - 1));
}

}  // namespace

TEST_CASE("the pool is safe under faults, and then settles with nothing leaked") { weather(1, 600); }
TEST_CASE("the fault simulation at length", "[.many_fault_seeds]") { weather(1, 10'000); }
TEST_CASE("one run of the fault simulation", "[.one_fault_seed]") { weather(Catch::rngSeed(), 1); }

}  // namespace ebb::test
