#include "item_type.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <utility>

namespace troupe::python {
namespace {

/// A number or a character. The kinds are NumPy's, such as 'i' for signed integers.
struct Scalar {
  char kind;
  std::size_t bytes;

  bool operator==(const Scalar&) const = default;
};

/// `native` says that the C compiler's sizes apply, and not the standard ones. An unknown letter becomes a
/// kind of its own, with size 0.
Scalar scalar_of(char letter, bool native) {
  const auto integer = [&](std::size_t bytes) { return Scalar{letter >= 'a' ? 'i' : 'u', bytes}; };
  switch (letter) {
    case 'b':
    case 'B': return integer(1);
    case 'h':
    case 'H': return integer(2);
    case 'i':
    case 'I': return integer(4);
    case 'l':
    case 'L': return integer(native ? sizeof(long) : 4);
    case 'q':
    case 'Q': return integer(8);
    case 'n':
    case 'N': return integer(sizeof(std::size_t));
    case 'e': return {'f', 2};
    case 'f': return {'f', 4};
    case 'd': return {'f', 8};
    case 'g': return {'f', sizeof(long double)};
    case 'F': return {'c', 8};
    case 'D': return {'c', 16};
    case '?': return {'b', 1};
    case 'c':
    case 's': return {'S', 1};
    case 'u':
    case 'w': return {'U', 4};
    case 'x': return {'V', 1};
    default: return {letter, 0};
  }
}

/// Rewrites a format with NumPy's names for types, such as ">f4" and "U3", and with each field's offset.
class FormatReader {
 public:
  explicit FormatReader(std::string_view format) : rest_(format) {}

  /// Reads to the end of the format, or of the record that is open.
  std::string read_fields() {
    std::string fields;
    while (!rest_.empty() && !take('}')) {
      const std::string field = read_field();
      if (!fields.empty() && !field.empty()) fields += ',';
      fields += field;
    }
    return fields;
  }

  /// The size of what the fields so far describe.
  [[nodiscard]] std::size_t bytes_read() const { return offset_; }

 private:
  bool take(char letter) {
    if (!rest_.starts_with(letter)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::optional<std::size_t> take_number() {
    std::size_t number = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    if (error != std::errc()) return std::nullopt;
    rest_.remove_prefix(end - rest_.data());
    return number;
  }

  std::string_view take_until(char last) {
    const std::string_view text = rest_.substr(0, rest_.find(last));
    rest_.remove_prefix(text.size());
    take(last);
    return text;
  }

  void take_byte_order() {
    for (; rest_.find_first_of("@^=<>!") == 0; rest_.remove_prefix(1)) order_ = rest_.front();
  }

  /// Returns an empty string for padding, which the fields' offsets already show.
  std::string read_field() {
    std::string shape;
    std::size_t repeats = 1;
    const auto add_dimension = [&](std::size_t length) {
      shape += '[' + std::to_string(length) + ']';
      repeats *= length;
    };
    take_byte_order();
    if (take('(')) {
      for (; const auto length = take_number(); take(',')) add_dimension(*length);
      take_until(')');
    }
    take_byte_order();
    std::size_t length = take_number().value_or(1);
    // Before any other letter, the number is a count of items and not the length of one.
    if (length != 1 && rest_.find_first_of("suwx") != 0) add_dimension(std::exchange(length, 1));

    std::size_t start = offset_;
    std::string type;
    if (rest_.starts_with("T{")) {
      rest_.remove_prefix(2);
      type = '{' + read_fields() + '}';
    } else if (!rest_.empty()) {
      type = read_scalar(length, start);
    }
    offset_ = start + (offset_ - start) * repeats;
    if (take(':')) return std::string(take_until(':')) + ':' + type + shape + '@' + std::to_string(start);
    if (type.starts_with('V')) return {};
    return start == 0 ? type + shape : type + shape + '@' + std::to_string(start);
  }

  /// Advances `start` if the scalar must be aligned.
  std::string read_scalar(std::size_t length, std::size_t& start) {
    const bool complex = rest_.size() > 1 && take('Z');
    Scalar scalar = scalar_of(rest_.front(), order_ == '@' || order_ == '^');
    rest_.remove_prefix(1);
    if (complex) scalar = {'c', 2 * scalar.bytes};
    const std::size_t alignment = scalar.kind == 'c' ? scalar.bytes / 2 : scalar.bytes;
    if (order_ == '@' && alignment > 0) start = (start + alignment - 1) / alignment * alignment;
    offset_ = start + length * scalar.bytes;

    std::string name = (order_ == '>' || order_ == '!') && scalar.bytes > 1 ? ">" : "";
    name += scalar.kind;
    return name + std::to_string(scalar.kind == 'U' ? length : length * scalar.bytes);
  }

  std::string_view rest_;
  char order_ = '@';
  std::size_t offset_ = 0;
};

struct KnownType {
  Scalar scalar;
  DataType element;
  const char* name = "";
  ItemType::Kind kind = ItemType::Kind::elements;
};

constexpr auto known_types = std::to_array<KnownType>({
    {{'f', 4}, DataType::fp32},
    {{'f', 8}, DataType::fp64},
    {{'f', 2}, DataType::fp16},
    {{'i', 1}, DataType::int8},
    {{'u', 1}, DataType::uint8},
    {{'i', 2}, DataType::int16},
    {{'u', 2}, DataType::uint16},
    {{'i', 4}, DataType::int32},
    {{'u', 4}, DataType::uint32},
    {{'i', 8}, DataType::int64},
    {{'u', 8}, DataType::uint64},
    {{'c', 8}, DataType::fp32, "complex64", ItemType::Kind::complex},
    {{'c', 16}, DataType::fp64, "complex128", ItemType::Kind::complex},
    {{'b', 1}, DataType::byte, "bool", ItemType::Kind::boolean},
    {{'S', 1}, DataType::byte},  // a single character is a plain byte
});

/// Null unless the format is one scalar of a known type, in this host's byte order.
const KnownType* find_known(std::string_view format, std::size_t item_bytes) {
  const bool big_endian = format.find_first_of(">!") == 0;
  if (big_endian && item_bytes > 1) return nullptr;
  if (format.find_first_of("@^=<>!") == 0) format.remove_prefix(1);
  if (format.starts_with('1')) format.remove_prefix(1);
  const bool complex = format.starts_with('Z');
  if (format.size() != (complex ? 2 : 1)) return nullptr;
  // Some exporters write "<l" for their native long, so the item's size says which is meant.
  Scalar scalar = scalar_of(format.back(), item_bytes == sizeof(long));
  if (complex) scalar = {'c', 2 * scalar.bytes};
  const auto* const known = std::ranges::find(known_types, scalar, &KnownType::scalar);
  return known != known_types.end() && scalar.bytes == item_bytes ? known : nullptr;
}

ItemType item_of(DataType element, ItemType::Kind kind, std::size_t item_bytes) {
  return {element, kind, static_cast<std::uint32_t>(std::max<std::size_t>(item_bytes / size_of(element), 1))};
}

/// Null unless a record with this name is laid out as a troupe::Located. Otherwise the type of its value.
const KnownType* find_located_value(std::string_view name) {
  const auto* const known = std::ranges::find_if(known_types, [&](const KnownType& type) {
    return type.element != DataType::byte && type.kind == ItemType::Kind::elements &&
           name == std::string("{value:") + type.scalar.kind + std::to_string(type.scalar.bytes) +
                       "@0,index:i8@8} of 16 bytes";
  });
  return known != known_types.end() ? known : nullptr;
}

}  // namespace

PyItemType item_type(std::string_view format, std::size_t item_bytes) {
  if (const KnownType* const known = find_known(format, item_bytes))
    return {item_of(known->element, known->kind, item_bytes), known->name};
  FormatReader reader(format);
  std::string name = reader.read_fields();
  // A format need not show the padding at a record's end, and ctypes writes "B" for a union of any size.
  if (name.starts_with('{') || reader.bytes_read() != item_bytes)
    name += " of " + std::to_string(item_bytes) + " bytes";
  if (const KnownType* const value = name.starts_with("{value:") ? find_located_value(name) : nullptr)
    return {item_of(value->element, ItemType::Kind::located, item_bytes), "located"};
  // NumPy's `void` is nothing but padding. It gets no name, and so counts as plain bytes.
  return {item_of(DataType::byte, ItemType::Kind::elements, item_bytes), std::move(name)};
}

}  // namespace troupe::python
