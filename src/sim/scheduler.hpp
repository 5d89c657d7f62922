#pragma once

#include <deque>
#include <list>
#include <map>
#include <memory>

#include <boost/intrusive/list.hpp>
#include <boost/unordered/unordered_flat_map.hpp>

#include "ebb/model/observation.hpp"

namespace ebb::sim {

// What a job asks for: equal pieces that must all run at once.
struct Request {
  Resources piece{one_core};
  int pieces = 1;
  bool one_per_worker = false;
  bool exclusive = false;
  bool placeable = true;  // not if it also needs something that ebb cannot see

  [[nodiscard]] std::int64_t millicores() const { return piece.millicores * pieces; }
  bool operator==(const Request&) const = default;
};

// Which nodes a job may be given.
enum class Binding : std::uint8_t {
  to_ready,    // as Dask does
  to_booting,  // as Slurm does: the job waits for them, and does not move to one that comes free sooner
  to_off,      // and also to nodes that are off and not closed, which the scheduler then wants up
};

// What the nodes of one kind are doing.
struct KindUse {
  int up = 0;
  int busy = 0;
  std::int64_t working_millicores = 0;
};

// A batch scheduler in virtual time. Jobs start in the order of their submits, and one that does not fit lets
// later ones pass. A job fills busy workers first, and then takes those that were used last.
class Scheduler {
  struct Booking;

 public:
  struct Node : boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
    Member member;
    Instant added_at;
    Instant busy_since = never;
    int jobs = 0;
    std::vector<Booking*> bookings;  // of the jobs that wait for it
    bool has_news = false;
  };

  // No more than `capacity` thousandths of a core will ever be up at once.
  Scheduler(std::vector<Kind> kinds, std::int64_t capacity, Binding binding = Binding::to_ready);

  // A node that is not up yet.
  Node& add(std::string name, std::size_t kind, Gate gate, Instant now);
  [[nodiscard]] Node* find(std::string_view name) const;
  void bring_up(Node& node);
  // Its jobs are lost.
  void take_down(Node& node);
  void remove(Node& node);
  void set_gate(Node& node, Gate gate);
  void set_power(Node& node, Power power);
  void set_closed(Node& node, bool closed);
  // The jobs that wait for it go back to the queue.
  void requeue(Node& node);

  void submit(const Request& request, Duration length, Instant now);
  // Cancels all the waiting jobs but the first `spared`.
  void cancel_waiting(std::size_t spared = 0);
  // Ends the jobs that are due, and starts those that fit. Returns whether there were any.
  bool advance(Instant now);
  [[nodiscard]] Instant next_end() const { return running_.empty() ? never : running_.begin()->first; }

  // All that a probe would see, or only the nodes that have changed since the last call.
  Observation observe(Instant now, bool changes_only);

  [[nodiscard]] const std::vector<Kind>& kinds() const { return kinds_; }
  [[nodiscard]] const auto& nodes() const { return nodes_; }
  [[nodiscard]] const std::vector<KindUse>& use() const { return use_; }
  [[nodiscard]] std::int64_t waiting_jobs() const { return waiting_jobs_; }
  [[nodiscard]] std::int64_t waiting_millicores() const { return waiting_millicores_; }
  // In seconds, of each job that has started.
  [[nodiscard]] const std::vector<float>& waits() const { return waits_; }

 private:
  using Shelf = boost::intrusive::list<Node, boost::intrusive::constant_time_size<false>>;

  // Equal jobs that were submitted together.
  struct Batch {
    std::string id;
    Request request;
    Instant submitted_at;
    std::vector<Duration> lengths{};
    std::size_t started = 0;

    [[nodiscard]] int count() const { return static_cast<int>(lengths.size() - started); }
  };
  struct Running {
    Request request;
    std::vector<std::pair<Node*, int>> pieces;
  };

  // A job that has been given nodes.
  struct Booking {
    Running job;
    Instant submitted_at;
    Duration length;
    int missing = 0;  // nodes that are not up
    std::list<Booking>::iterator self{};
  };

  template <class Change>
  void change(Node& node, const Change& apply);
  template <class Visit>
  void visit_queue(int depth, const Visit& visit);
  bool start(Batch& batch, Instant now);
  void begin(Booking& booking, Instant now);
  void end(const Running& job);
  void release(const Running& job);
  [[nodiscard]] Names plan_for(const Request& request) const;
  Shelf* shelf_for(const Member& member);

  std::vector<Kind> kinds_;
  std::int64_t capacity_;
  Binding binding_;
  // The nodes that could take more work, last used first.
  Shelf busy_;
  Shelf idle_;
  Shelf booting_;
  Shelf off_;
  boost::unordered_flat_map<std::string_view, std::unique_ptr<Node>, std::hash<std::string_view>> nodes_;
  std::vector<Node*> news_;
  std::vector<std::unique_ptr<Node>> removed_;  // while news_ may point at them
  std::list<Batch> queue_;
  std::list<Booking> bookings_;
  std::vector<Booking*> complete_;  // all their nodes are up
  std::multimap<Instant, Running> running_;
  std::vector<float> waits_;
  std::int64_t submitted_ = 0;
  std::int64_t waiting_jobs_ = 0;
  std::int64_t waiting_millicores_ = 0;
  std::int64_t free_millicores_ = 0;
  std::int64_t running_millicores_ = 0;
  std::vector<KindUse> use_ = std::vector<KindUse>(kinds_.size());
};

}  // namespace ebb::sim
