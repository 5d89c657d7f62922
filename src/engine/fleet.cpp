#include "fleet.hpp"

#include <fmt/core.h>

#include "ebb/explain/explain.hpp"

namespace ebb::engine {
namespace {

WorkerRecord record_of(const Fleet& fleet, const Worker& worker, WorkerState state) {
  return {worker.name,
          worker.shape,
          worker.version,
          worker.provider->settings->identity,
          worker.scheduler,
          worker.address,
          state,
          worker.start.launch,
          worker.started_by_us,
          worker.presence.was_listed,
          explain::words(worker.dismissal),
          worker.requested_at,
          worker.minimum,
          worker.space,
          worker.tariff,
          fleet.policy->submitter.user};
}

void restore(Fleet& fleet, const Memory::Worker& stored, Instant last_alive) {
  const WorkerRecord& record = stored.record;
  const Instant now = fleet.out.now();
  Provider& provider = fleet.provider_for(stored.scaler, fleet.policy->shape_or_defaults(record.shape));
  Worker& worker = fleet.add(record.name, record.shape, provider, Origin::restored);
  fleet.set_tariff(worker, {record.tariff, {}});
  if (!record.must_leave.empty())
    worker.dismissal = {.cause = plan::Cause::told, .detail = record.must_leave};
  const plan::Reason reason = worker.dismissal ? worker.dismissal : plan::Reason{plan::Cause::idle};
  const std::array<State, 4> states{Starting{}, Ready{}, Draining{reason}, Stopping{reason}};
  worker.state = states.at(static_cast<std::size_t>(record.state));
  worker.phase = stored.phase;
  // It may have been stopped without a drain, and join now.
  if (worker.is<Stopping>() && worker.has_never_joined() && !fleet.picks_nodes())
    worker.state = Draining{reason};
  worker.version = record.version;
  worker.scheduler = record.source;
  worker.address = record.address;
  worker.space = record.space;
  worker.started_by_us = record.started_by_us;
  worker.requested_at = record.requested_at;
  worker.start.launch = record.launch;
  worker.presence.was_listed = record.listed;
  worker.presence.unseen_since = std::clamp(last_alive, std::min(record.requested_at + 1ms, now), now);
  // Its start may have succeeded meanwhile, and its `ready` check has yet to run.
  if (fleet.picks_nodes()) worker.start.unwatched = now - worker.presence.unseen_since;
}

}  // namespace

Fleet::Fleet(Shared& common, PoolPolicy first, const Memory& memory)
    : shared(common), out(common, first->name), naming(common.owner, first->name) {
  set_policy(std::move(first));
  usage.restore(memory.timers, *policy);
  for (const auto& stored : memory.workers) restore(*this, stored, memory.last_alive);
  for (const auto& [shape, text] : memory.forecasts)
    forecasts[shape] = forecast::Forecast::load(text, shared.now);
}

void Fleet::set_policy(PoolPolicy next) {
  policy = std::move(next);
  present_providers.clear();
  for (const auto& settings : policy->scalers) {
    auto known = std::ranges::find_if(providers, [&](const Provider& each) {
      return !is_present(&each) && (each.settings->identity == settings->identity || each.workers == 0);
    });
    if (known == providers.end()) known = providers.insert(known, {settings});
    // A fault goes on until the new settings have ended it.
    if (known->settings->identity != settings->identity ||
        known->settings->definition != settings->definition)
      *known = {.settings = settings,
                .fault = settings->list_every ? known->fault : Fault("list_failed"),
                .workers = known->workers};
    known->settings = settings;
    known->lists = {};
    present_providers.push_back(&*known);
  }
  for (auto& [name, worker] : roster.edit_all()) worker.rules = &policy->shape_or_defaults(worker.shape);
  for (const auto& shape : policy->shapes) {
    if (shape.scale_down.wait_weight) forecasts.try_emplace(shape.name);
  }
  // The admin may just have mended what made starts fail.
  experience.health = {};
  if (!policy->cleanup) usage.set_removal(Removal::none);
}

void Fleet::forget_what_was_seen() {
  for (auto& provider : providers) provider = {.settings = provider.settings, .workers = provider.workers};
  sight = Sight::untried;
  read_at.reset();
  members.clear();
  others.clear();
  strangers.clear();
  observation = {};
  usage = {};
  experience = {};
}

Provider* Fleet::provider_of(const policy::Shape& shape) const {
  return shape.scaler < present_providers.size() ? present_providers[shape.scaler] : nullptr;
}

Provider& Fleet::provider_for(const ScalerPolicy& settings, const policy::Shape& shape) {
  const auto fits = [&](const Provider& each) { return each.settings->identity == settings->identity; };
  if (Provider* own = provider_of(shape); own != nullptr && fits(*own)) return *own;
  const auto known = std::ranges::find_if(providers, fits);
  return known != providers.end() ? *known : providers.emplace_back(Provider{settings});
}

void Fleet::set_provider(Worker& worker, Provider& provider) {
  if (worker.provider != nullptr) --worker.provider->workers;
  worker.provider = &provider;
  ++provider.workers;
}

void Fleet::note_prices(const Tariff& tariff) const {
  if (auto news = shared.prices.merge(std::string(entry_of(policy->name)), tariff.name, tariff.prices);
      !news.empty())
    out.note(effect::SavePrices{tariff.name, std::move(news)});
}

std::string Fleet::price_resized(const policy::Shape& shape) const {
  const std::string_view entry = entry_of(policy->name);
  std::string name = fmt::format("@{}*{:.6g}", shape.priced_as, shape.price_factor);
  const auto usual = shared.prices.at(entry, shape.priced_as, shared.now.wall);
  const Price price =
      std::llround(std::min(static_cast<double>(usual.value_or(0)) * shape.price_factor, 1e18));
  if (usual && shared.prices.at(entry, name, shared.now.wall) != price)
    note_prices({name, {{cost::to_millis(shared.now.wall), price}}});
  return name;
}

void Fleet::set_tariff(Worker& worker, const Tariff& tariff) {
  note_prices(tariff);
  if (worker.tariff == tariff.name || worker.is<Gone>()) return;
  --living[worker.price_name()];
  worker.tariff = tariff.name;
  ++living[worker.price_name()];
  if (!tariff.prices.empty()) save(worker);
}

const Member* Fleet::find_member(std::string_view name) const {
  const auto found = members.find(name);
  return found == members.end() ? nullptr : found->second;
}

std::string_view Fleet::shape_of_node(const Member* member) const {
  if (member == nullptr || !member->kind || !picks_nodes()) return {};
  return observation.kinds[*member->kind].shape;
}

Worker& Fleet::add(const std::string& name, std::string_view shape, Provider& provider, Origin origin) {
  Worker& worker = roster.add(name);
  worker.name = name;
  worker.shape = shape;
  worker.rules = &policy->shape_or_defaults(shape);
  worker.origin = origin;
  worker.version = worker.rules->version;
  worker.scheduler = policy->probe->identity;
  worker.minimum = worker.rules->min_billed;
  worker.serial = out.next_id();
  worker.requested_at = worker.calls.settled_at = out.now();
  set_provider(worker, provider);
  if (!worker.rules->priced_as.empty()) worker.tariff = price_resized(*worker.rules);
  ++living[worker.price_name()];
  if (const Member* member = find_member(name)) worker.member = std::make_unique<Member>(*member);
  return worker;
}

Worker& Fleet::adopt(const std::string& name, std::string_view shape, Provider& provider, State state,
                     bool started_by_us, const std::optional<std::string>& version) {
  const bool has_returned = departed.contains(name) && naming.is_used_once(name);
  Worker& worker = add(name, shape, provider, has_returned ? Origin::returned : Origin::adopted);
  std::erase(others, find_member(name));
  worker.state = std::move(state);
  worker.started_by_us = started_by_us;
  worker.version = version.value_or(worker.version);
  worker.start.launch = has_returned ? Launch::accepted : Launch::unknown;
  save(worker, true);
  if (has_returned)
    stop_again(worker);
  else
    tell(Level::info, "adopt", worker, fmt::format("adopting {}, which was running already", name));
  return worker;
}

void Fleet::stop_again(Worker& worker) const {
  dismiss(worker, {plan::Cause::returned});
  tell(Level::warning, "adopt", worker,
       fmt::format("{} was called gone, but is still there; stopping it again", worker.name));
}

void Fleet::move(Worker& worker, Move move) {
  const WorkerState before = worker.state_name();
  worker.state = next_state(std::move(worker.state), std::move(move));
  if (worker.is<Gone>())
    --living[worker.price_name()];
  else if (worker.state_name() != before)
    save(worker);
}

void Fleet::dismiss(Worker& worker, plan::Reason reason) const {
  if (worker.dismissal) return;
  worker.dismissal = std::move(reason);
  save(worker);
}

void Fleet::close_life(const Worker& worker, Instant at, bool estimated) const {
  if (out.is_heard()) out.save({record_of(*this, worker, WorkerState::gone), worker.phase, at, estimated});
}

void Fleet::remove(Worker& worker) {
  if (!worker.is<Gone>()) --living[worker.price_name()];
  --worker.provider->workers;
  roster.remove(worker);
}

void Fleet::save(const Worker& worker, Instant at, bool estimated) const {
  if (out.is_heard() && !worker.is<Gone>())
    out.save({record_of(*this, worker, worker.state_name()), worker.phase, at, estimated});
}

void Fleet::tell(Level level, std::string event, const Worker& worker, std::string message,
                 Duration boot) const {
  out.note(effect::Log{{level, std::move(event), std::move(message), worker.shape, {worker.name}}, boot});
}

}  // namespace ebb::engine
