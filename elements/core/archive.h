// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/error.h"

namespace orrery {

/// Saves and loads state through one function:
///
///     void serialize(Archive& archive) { archive(a, b); }
///
/// It takes trivially copyable types, types with such a function, and strings, vectors, deques,
/// maps, sets, pairs, optionals and unique pointers of them. The bytes travel between the ranks and
/// checkpoints of one build; they are not a stored format.
class Archive {
 public:
  /// An empty archive that saves.
  Archive() = default;
  /// An archive that loads what another one saved.
  explicit Archive(std::string bytes) : bytes_(std::move(bytes)), loading_(true) {}

  bool loading() const { return loading_; }
  const std::string& bytes() const { return bytes_; }

  template <class... Values>
  void operator()(Values&... values) {
    (visit(values), ...);
  }

 private:
  template <class T>
  void visit(T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      static_assert(!std::is_pointer_v<T>, "a pointer means nothing in another process");
      copy(&value, sizeof value);
    } else {
      value.serialize(*this);
    }
  }

  void visit(std::string& text) {
    text.resize(visitSize(text.size()));
    copy(text.data(), text.size());
  }

  template <class T>
  void visit(std::vector<T>& items) {
    items.resize(visitSize(items.size()));
    if constexpr (std::is_trivially_copyable_v<T>) {
      copy(items.data(), items.size() * sizeof(T));
    } else {
      for (T& item : items) visit(item);
    }
  }

  template <class T>
  void visit(std::deque<T>& items) {
    items.resize(visitSize(items.size()));
    for (T& item : items) visit(item);
  }

  template <class First, class Second>
  void visit(std::pair<First, Second>& pair) {
    (*this)(pair.first, pair.second);
  }

  template <class T>
  void visit(std::optional<T>& value) {
    if (visitSize(value ? 1 : 0) == 0) {
      value.reset();
    } else {
      visit(value ? *value : value.emplace());
    }
  }

  template <class T>
  void visit(std::unique_ptr<T>& value) {
    if (visitSize(value ? 1 : 0) == 0) return value.reset();
    if (!value) value = std::make_unique<T>();
    visit(*value);
  }

  template <class Key, class Value, class Order, class Allocator>
  void visit(std::map<Key, Value, Order, Allocator>& items) {
    const size_t size = visitSize(items.size());
    if (!loading_) {
      for (auto& [key, value] : items) {
        Key copy = key;
        (*this)(copy, value);
      }
      return;
    }
    items.clear();
    for (size_t i = 0; i < size; ++i) {
      Key key{};
      visit(key);
      visit(items[key]);
    }
  }

  template <class Key>
  void visit(std::set<Key>& items) {
    std::vector<Key> keys(items.begin(), items.end());
    visit(keys);
    if (loading_) items = {keys.begin(), keys.end()};
  }

  size_t visitSize(size_t size) {
    copy(&size, sizeof size);
    return size;
  }

  void copy(void* data, size_t size) {
    if (size == 0) return;
    if (!loading_) {
      bytes_.append(static_cast<const char*>(data), size);
      return;
    }
    if (size > bytes_.size() - position_) throw RunError("saved state ends too soon");
    std::memcpy(data, bytes_.data() + position_, size);
    position_ += size;
  }

  std::string bytes_;
  size_t position_ = 0;
  bool loading_ = false;
};

}  // namespace orrery
