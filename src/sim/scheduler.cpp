#include "scheduler.hpp"

#include <algorithm>

namespace ebb::sim {
namespace {

// How many more batches are looked at, after those that would fill the pool. Without a limit, a replay of a
// crowded pool would take time by the square of its queue.
constexpr int backfill_depth = 500;
constexpr int reported_depth = 8;

}  // namespace

Scheduler::Scheduler(std::vector<Kind> kinds, std::int64_t capacity, Binding binding)
    : kinds_(std::move(kinds)), capacity_(capacity), binding_(binding) {}

Scheduler::Shelf* Scheduler::shelf_for(const Member& member) {
  if (member.gate > Gate::open || member.closed || member.free.millicores <= 0) return nullptr;
  if (member.joined) return member.busy ? &busy_ : &idle_;
  if (binding_ == Binding::to_ready || member.power == Power::unsettled) return nullptr;
  if (binding_ == Binding::to_off && member.power == Power::on) return nullptr;  // it is down
  return member.power == Power::off ? &off_ : &booting_;
}

// Keeps the shelves and the sums in step with a change to a node.
template <class Change>
void Scheduler::change(Node& node, const Change& apply) {
  Member& member = node.member;
  if (node.is_linked()) free_millicores_ -= member.free.millicores;
  node.unlink();
  const auto count = [&, &use = use_[*member.kind]](int sign) {
    use.up += sign * int{member.joined};
    use.busy += sign * int{node.jobs > std::ssize(node.bookings)};
  };
  count(-1);
  apply();
  count(1);
  member.busy = node.jobs > 0;
  member.awaited = !node.bookings.empty();
  if (Shelf* shelf = shelf_for(member)) {
    // The node that will be up soonest comes first, and the first kind of those that are off.
    if (member.joined || (shelf == &off_ && member.kind == 0U) || (shelf == &booting_ && member.busy))
      shelf->push_front(node);
    else
      shelf->push_back(node);
    free_millicores_ += member.free.millicores;
  }
  if (!std::exchange(node.has_news, true)) news_.push_back(&node);
}

template <class Visit>
void Scheduler::visit_queue(int depth, const Visit& visit) {
  std::int64_t room = capacity_ - running_millicores_;
  for (auto batch = queue_.begin(); batch != queue_.end() && depth > 0;) {
    depth -= room <= 0 ? 1 : 0;
    if (room > 0) room -= batch->request.millicores() * batch->count();
    const bool go_on = visit(*batch);
    batch = batch->count() == 0 ? queue_.erase(batch) : std::next(batch);
    if (!go_on) return;
  }
}

Scheduler::Node& Scheduler::add(std::string name, std::size_t kind, Gate gate, Instant now) {
  auto node = std::make_unique<Node>();
  node->member = {std::move(name), kind, kinds_[kind].size, gate, false};
  node->added_at = now;
  const std::string_view key = node->member.name;
  Node& added = *nodes_.emplace(key, std::move(node)).first->second;
  if (binding_ != Binding::to_ready) change(added, [] {});
  return added;
}

Scheduler::Node* Scheduler::find(std::string_view name) const {
  const auto found = nodes_.find(name);
  return found == nodes_.end() ? nullptr : found->second.get();
}

void Scheduler::bring_up(Node& node) {
  if (node.member.joined) return;
  change(node, [&] {
    node.member.joined = true;
    node.member.power = Power::on;
  });
  for (Booking* booking : node.bookings) {
    if (--booking->missing == 0) complete_.push_back(booking);
  }
}

void Scheduler::requeue(Node& node) {
  while (!node.bookings.empty()) {
    Booking* booking = node.bookings.back();
    for (const auto& piece : booking->job.pieces)
      change(*piece.first, [&] { std::erase(piece.first->bookings, booking); });
    release(booking->job);
    queue_.push_front({"job " + std::to_string(++submitted_),
                       booking->job.request,
                       booking->submitted_at,
                       {booking->length}});
    std::erase(complete_, booking);
    bookings_.erase(booking->self);
  }
}

void Scheduler::take_down(Node& node) {
  requeue(node);
  for (auto job = running_.begin(); node.jobs > 0;) {
    const auto& pieces = job->second.pieces;
    const bool is_here = std::ranges::any_of(pieces, [&](const auto& piece) { return piece.first == &node; });
    if (is_here) end(job->second);
    job = is_here ? running_.erase(job) : std::next(job);
  }
  change(node, [&] { node.member.joined = node.member.holds_results = false; });
}

void Scheduler::remove(Node& node) {
  take_down(node);
  node.has_news = false;
  const auto entry = nodes_.find(node.member.name);
  removed_.push_back(std::move(entry->second));
  nodes_.erase(entry);
}

void Scheduler::set_gate(Node& node, Gate gate) {
  change(node, [&] { node.member.gate = gate; });
}

void Scheduler::set_power(Node& node, Power power) {
  change(node, [&] { node.member.power = power; });
}

void Scheduler::set_closed(Node& node, bool closed) {
  if (node.member.closed != closed) change(node, [&] { node.member.closed = closed; });
}

void Scheduler::submit(const Request& request, Duration length, Instant now) {
  ++submitted_;
  if (queue_.empty() || queue_.back().submitted_at != now || queue_.back().request != request)
    queue_.push_back({"job " + std::to_string(submitted_), request, now});
  queue_.back().lengths.push_back(length);
  ++waiting_jobs_;
  waiting_millicores_ += request.millicores();
}

void Scheduler::cancel_waiting(std::size_t spared) {
  while (!bookings_.empty()) requeue(*bookings_.front().job.pieces.front().first);
  waiting_jobs_ = waiting_millicores_ = 0;
  for (auto& batch : queue_) {
    batch.lengths.resize(std::min(batch.lengths.size(), batch.started + spared));
    spared -= static_cast<std::size_t>(batch.count());
    waiting_jobs_ += batch.count();
    waiting_millicores_ += batch.request.millicores() * batch.count();
  }
  queue_.remove_if([](const Batch& batch) { return batch.count() == 0; });
}

bool Scheduler::advance(Instant now) {
  const auto before = std::tuple(running_.size(), waits_.size(), bookings_.size());
  for (Booking* booking : std::exchange(complete_, {})) begin(*booking, now);
  for (; next_end() <= now; running_.erase(running_.begin())) end(running_.begin()->second);
  visit_queue(backfill_depth, [&](Batch& batch) {
    while (batch.count() > 0 && start(batch, now)) ++batch.started;
    return free_millicores_ > 0;
  });
  return before != std::tuple(running_.size(), waits_.size(), bookings_.size());
}

bool Scheduler::start(Batch& batch, Instant now) {
  const Request& request = batch.request;
  if (request.millicores() > free_millicores_ || !request.placeable) return false;
  std::vector<std::pair<Node*, int>> pieces;
  int left = request.pieces;
  const auto take_from = [&](Shelf& shelf) {
    for (auto node = shelf.begin(); node != shelf.end() && left > 0; ++node) {
      if (request.exclusive && node->jobs > 0) continue;
      const int fitting = std::min(node->member.free.times(request.piece), request.one_per_worker ? 1 : left);
      if (fitting > 0) pieces.emplace_back(&*node, fitting);
      left -= fitting;
    }
  };
  if (!request.exclusive) take_from(busy_);
  take_from(idle_);
  take_from(booting_);
  take_from(off_);
  if (left > 0) return false;

  Booking& booking = bookings_.emplace_back(
      Booking{{request, std::move(pieces)}, batch.submitted_at, batch.lengths[batch.started]});
  booking.self = std::prev(bookings_.end());
  for (const auto& [node, count] : booking.job.pieces) {
    change(*node, [&, node = node, count = count] {
      if (node->jobs++ == 0) node->busy_since = now;
      node->bookings.push_back(&booking);
      node->member.free.add(request.piece, -count);
      if (request.exclusive) node->member.free.millicores = 0;
      if (node->member.power == Power::off) node->member.power = Power::wanted;
    });
    booking.missing += node->member.joined ? 0 : 1;
  }
  running_millicores_ += request.millicores();
  if (booking.missing == 0) begin(booking, now);
  return true;
}

void Scheduler::begin(Booking& booking, Instant now) {
  for (const auto& [node, count] : booking.job.pieces) {
    use_[*node->member.kind].busy += int{node->jobs == std::ssize(node->bookings)};
    use_[*node->member.kind].working_millicores += count * booking.job.request.piece.millicores;
    std::erase(node->bookings, &booking);
    node->member.awaited = !node->bookings.empty();
  }
  waits_.push_back(static_cast<float>(to_seconds(now - booking.submitted_at)));
  --waiting_jobs_;
  waiting_millicores_ -= booking.job.request.millicores();
  running_.emplace(now + booking.length, std::move(booking.job));
  bookings_.erase(booking.self);
}

void Scheduler::end(const Running& job) {
  for (const auto& [node, count] : job.pieces)
    use_[*node->member.kind].working_millicores -= count * job.request.piece.millicores;
  release(job);
}

void Scheduler::release(const Running& job) {
  running_millicores_ -= job.request.millicores();
  for (const auto& [node, count] : job.pieces) {
    change(*node, [&, node = node, count = count] {
      node->member.free.add(job.request.piece, count);
      if (--node->jobs == 0) node->member.free = kinds_[*node->member.kind].size;
    });
  }
}

// The nodes that it would get if all were empty and none closed.
Names Scheduler::plan_for(const Request& request) const {
  std::map<std::string_view, int> fitting;
  for (const auto& [name, node] : nodes_)
    fitting[name] = std::min(kinds_[*node->member.kind].size.times(request.piece),
                             request.one_per_worker ? 1 : request.pieces);
  Names names;
  int left = request.placeable ? request.pieces : 0;
  for (auto node = fitting.rbegin(); node != fitting.rend() && left > 0; ++node) {
    if (node->second > 0) names.emplace_back(node->first);
    left -= node->second;
  }
  return left > 0 ? Names() : names;
}

Observation Scheduler::observe(Instant now, bool changes_only) {
  Observation seen;
  seen.began = seen.ended = now;
  seen.kinds = kinds_;
  seen.changes_only = changes_only;
  if (changes_only) seen.members.reserve(news_.size());
  for (Node* node : news_) {
    if (std::exchange(node->has_news, false) && changes_only) seen.members.push_back(node->member);
  }
  news_.clear();
  removed_.clear();
  if (!changes_only) {
    for (const auto& [name, node] : nodes_) {
      if (node->member.joined || node->member.gate != Gate::none) seen.members.push_back(node->member);
    }
  }
  visit_queue(reported_depth, [&](const Batch& batch) {
    const Request& request = batch.request;
    if (binding_ == Binding::to_off) {
      seen.demand.push_back({batch.id, batch.count()});
      seen.nodes.requests.push_back({1,
                                     request.millicores(),
                                     std::vector(kinds_.size(), true),
                                     {},
                                     plan_for(request),
                                     {},
                                     "Resources"});
      return true;
    }
    // Jobs that share a need are packed much faster, and like ones come close together.
    const auto recent = seen.needs.rbegin() + std::min<std::ptrdiff_t>(std::ssize(seen.needs), 16);
    const auto same = std::find_if(seen.needs.rbegin(), recent, [&](const Need& need) {
      return need.per_piece == request.piece && need.exclusive == request.exclusive;
    });
    const std::size_t need =
        same == recent ? seen.needs.size() : static_cast<std::size_t>(seen.needs.rend() - same - 1);
    if (same == recent) seen.needs.push_back({.per_piece = request.piece, .exclusive = request.exclusive});
    seen.demand.push_back(
        {batch.id, batch.count(), {need, request.pieces, request.one_per_worker ? request.pieces : 1}});
    return true;
  });
  return seen;
}

}  // namespace ebb::sim
