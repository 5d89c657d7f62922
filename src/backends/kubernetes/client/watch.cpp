#include "watch.hpp"

namespace ebb::kube {
namespace {

constexpr int page_size = 500;
// The server ends each watch after this time, so a longer silence means that the connection is dead.
constexpr auto watch_length = 20s;
// A watch from a version that the server has never had, as after a restore, stays silent.
constexpr Duration relist_every = 10min;
constexpr std::size_t largest_event = std::size_t{16} << 20;

std::string key_of(const Json& object) { return namespace_of(object) + "/" + name_of(object); }

// Keeps what ebb reads, which is a small part of a pod or a node.
Json trimmed(Json object, const Resource& resource) {
  object["metadata"].erase("managedFields");
  if (object["metadata"].contains("annotations")) {
    object["metadata"]["annotations"].erase("kubectl.kubernetes.io/last-applied-configuration");
    object["metadata"]["annotations"].erase("kopf.zalando.org/last-handled-configuration");
  }

  if (resource.plural == "nodes") object.erase("status");
  if (resource.plural != "pods") return object;
  Json spec{{"nodeName", at(object, {"spec", "nodeName"})},
            {"hostNetwork", at(object, {"spec", "hostNetwork"})}};
  for (const auto& container : list_at(object, {"spec", "containers"})) {
    for (const auto& port : list_at(container, {"ports"}))
      spec["ports"].emplace_back(port)["container"] = at(container, {"name"});
  }
  object["spec"] = std::move(spec);
  return object;
}

}  // namespace

// Feeds one Watch until nobody holds that any more.
class Follower {
 public:
  Follower(std::weak_ptr<Watch> watch, std::shared_ptr<Client> client, Resource resource,
           const std::string& space, const std::string& selector)
      : watch_(std::move(watch)),
        client_(std::move(client)),
        resource_(std::move(resource)),
        query_(resource_.path(space) + "?labelSelector=" + io::url_encode(selector)) {}

  static Task<> run(Follower self) {
    for (Duration pause = 0s; !self.watch_.expired();) {
      co_await io::sleep_for(pause);
      const Instant began = io::now();
      try {
        co_await self.list();
        while (!self.version_.empty() && io::now() < began + relist_every && !self.watch_.expired())
          co_await self.follow();
        pause = self.installed_ ? 100ms : 10s;
      } catch (const std::exception& error) {
        pause = io::now() - began > 5s ? 100ms : std::clamp<Duration>(pause * 2, 100ms, 2s);
        self.update([&](Watch& watch) {
          watch.problem_ = error.what();
          watch.has_settled_.notify_all();
          if (std::exchange(watch.current_, false)) watch.tell(nullptr);
        });
      }
    }
  }

 private:
  template <class Change>
  void update(const Change& change) {
    if (const auto watch = watch_.lock()) change(*watch);
  }

  Task<> list() {
    Watch::Objects objects;
    std::string more;
    do {
      auto page = co_await client_->find(
          fmt::format("{}&limit={}&continue={}", query_, page_size, io::url_encode(more)));
      // A custom resource that is not installed has no objects.
      installed_ = page.has_value();
      version_.clear();
      if (!page && contains(resource_.group(), ".")) break;
      if (!page || !at(*page, {"items"}).is_array())
        throw Failure("the API server's reply is no list of {}", resource_.plural);
      for (auto& item : (*page)["items"]) {
        const std::string key = key_of(item);
        objects[key] = trimmed(std::move(item), resource_);
      }
      more = text_at(*page, {"metadata", "continue"});
      version_ = text_at(*page, {"metadata", "resourceVersion"});
    } while (!more.empty());
    update([&](Watch& watch) {
      watch.objects_ = std::move(objects);
      watch.current_ = true;
      watch.problem_.clear();
      watch.has_settled_.notify_all();
      watch.tell(nullptr);
    });
  }

  // Clears the version if a new list is needed.
  Task<> follow() {
    std::string unread;
    io::Request request{
        .target = fmt::format("{}&watch=true&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
                              query_, watch_length.count(), io::url_encode(version_)),
        .timeout = watch_length + 10s};
    request.on_data = [&](std::string_view data) {
      for (auto end = data.find('\n'); end != std::string_view::npos; end = data.find('\n')) {
        handle(io::parse_json(std::exchange(unread, {}).append(data.substr(0, end)), "an event of a watch"));
        data.remove_prefix(end + 1);
      }
      if (unread.append(data).size() > largest_event) throw Failure("an event of a watch does not end");
    };
    const Instant began = io::now();
    const io::Response response = co_await client_->send(std::move(request));
    if (response.status == 410)
      version_.clear();
    else if (response.status != 200)
      throw Refusal(response);
    if (io::now() < began + 1s) co_await io::sleep_for(200ms);
  }

  void handle(Json event) {
    const std::string type = text_at(event, {"type"});
    if (type == "ERROR") version_.clear();
    if (version_.empty()) return;
    version_ = text_at(event, {"object", "metadata", "resourceVersion"});
    if (type == "BOOKMARK") return;
    const Json object = trimmed(std::move(event["object"]), resource_);
    update([&](Watch& watch) {
      if (type == "DELETED")
        watch.objects_.erase(key_of(object));
      else
        watch.objects_[key_of(object)] = object;
      watch.tell(object);
    });
  }

  std::weak_ptr<Watch> watch_;
  std::shared_ptr<Client> client_;
  Resource resource_;
  std::string query_;
  std::string version_;
  bool installed_ = true;
};

std::shared_ptr<Watch> Watch::shared(const std::shared_ptr<Client>& client, const Resource& resource,
                                     const std::string& space, const std::string& selector) {
  static std::map<std::string, std::weak_ptr<Watch>> watches;
  const std::string key = join({client->access().key(), resource.path(space), selector}, "\n");
  if (auto watch = watches[key].lock()) return watch;
  std::erase_if(watches, [](const auto& entry) { return entry.second.expired(); });
  const auto watch = std::make_shared<Watch>();
  watches[key] = watch;
  io::spawn(Follower::run(Follower(watch, client, resource, space, selector)));
  return watch;
}

Task<> Watch::settled() const {
  while (!current_ && problem_.empty()) co_await has_settled_.wait_until(never);
}

void Watch::require_current() const {
  if (!current_) throw Failure("{}", problem_.empty() ? "the API server has not answered yet" : problem_);
}

const Json* Watch::find(const std::string& space, const std::string& name) const {
  const auto found = objects_.find(space + "/" + name);
  return found == objects_.end() ? nullptr : &found->second;
}

std::shared_ptr<Watch::Listener> Watch::listen(Listener listener) {
  auto held = std::make_shared<Listener>(std::move(listener));
  listeners_.push_back(held);
  return held;
}

void Watch::tell(const Json& changed) {
  listeners_.remove_if([](const auto& listener) { return listener.expired(); });
  for (const auto& weak : std::vector(listeners_.begin(), listeners_.end())) {  // one may add others
    if (const auto listener = weak.lock()) (*listener)(changed);
  }
}

}  // namespace ebb::kube
