#pragma once

#include "ebb/io/child.hpp"
#include "ebb/io/http.hpp"
#include "ebb/model/text.hpp"

namespace ebb::ec2 {

using io::variable;

// One profile of the AWS CLI's shared files, as they are now.
class Profile {
 public:
  // With no name, the one that the variables name, or the default. Throws Failure if a named one does not
  // exist.
  explicit Profile(std::string name);

  [[nodiscard]] const std::string& name() const { return name_; }
  // Empty if it is not set. The file of credentials outranks the other.
  [[nodiscard]] std::string operator[](const std::string& key) const {
    return values_.contains(key) ? values_.at(key) : "";
  }
  // The variable AWS_KEY outranks both.
  [[nodiscard]] std::string setting(const std::string& key) const;
  [[nodiscard]] bool has_keys_in_credentials_file() const { return has_keys_in_credentials_file_; }
  [[nodiscard]] io::HttpClient client_for(const std::string& service, const std::string& region,
                                          std::size_t connections = 1) const;
  [[nodiscard]] io::HttpClient client_at(const std::string& url, std::size_t connections = 1) const;

 private:
  std::string name_;
  std::map<std::string, std::string> values_;
  bool has_keys_in_credentials_file_ = false;
};

}  // namespace ebb::ec2
