#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <vector>

#include "ebb/io/json.hpp"
#include "ebb/model/text.hpp"
#include "ebb/policy/document.hpp"

// Reading Kubernetes objects, in which any field may be missing or, in a custom resource, of any type.
namespace ebb::kube {

using io::at;
using io::Json;
using io::list_at;
using io::Path;
using io::text_at;
using Labels = std::map<std::string, std::string>;

Labels map_at(const Json& object, Path path);

inline std::string name_of(const Json& object) { return text_at(object, {"metadata", "name"}); }
inline std::string namespace_of(const Json& object) { return text_at(object, {"metadata", "namespace"}); }
inline std::string uid_of(const Json& object) { return text_at(object, {"metadata", "uid"}); }
inline Labels labels_of(const Json& object) { return map_at(object, {"metadata", "labels"}); }
inline std::string label(const Json& object, const char* key) {
  return text_at(object, {"metadata", "labels", key});
}
inline bool is_terminating(const Json& object) {
  return !at(object, {"metadata", "deletionTimestamp"}).is_null();
}
// Null if the object has no condition of this type.
const Json& condition(const Json& object, std::string_view type);
// The reference to its controller, or else its first owner. Null if it has none.
const Json& owner_of(const Json& object);

// YAML as kubectl would send it.
Json to_json(const policy::Node& node);

// A type of object.
struct Resource {
  std::string group_version;  // "v1", "policy/v1"
  std::string plural;

  // In all namespaces if `space` is empty, and the collection if `name` is.
  [[nodiscard]] std::string path(std::string_view space, std::string_view name = {}) const;
  [[nodiscard]] std::string group() const;
};

inline const Resource pods{"v1", "pods"};
inline const Resource services{"v1", "services"};
inline const Resource nodes{"v1", "nodes"};
inline const Resource namespaces{"v1", "namespaces"};
inline const Resource events{"v1", "events"};
inline const Resource budgets{"policy/v1", "poddisruptionbudgets"};

class Selector {
 public:
  // "a=b,c!=d,e in (f,g),!h". Throws Failure.
  static Selector parse(std::string_view text);
  // A LabelSelector object.
  static Selector from(const Json& selector);

  [[nodiscard]] bool matches(const Labels& labels) const;

 private:
  struct Requirement {
    std::string key;
    Names values;  // any value will do if there are none
    bool negated = false;
  };

  std::vector<Requirement> requirements_;
};

}  // namespace ebb::kube
