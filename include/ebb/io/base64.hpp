#pragma once

#include <string>

namespace ebb::io {

std::string to_base64(const std::string& bytes);
// Of text, such as PEM. Throws Failure.
std::string from_base64(std::string text);

}  // namespace ebb::io
