//===- TableFile.h - Tables on disk ---------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_NUMERICS_TABLEFILE_H
#define QKIT_NUMERICS_TABLEFILE_H

#include "qkit/Numerics/Rows.h"
#include "qkit/Support/Files.h"

namespace qkit {

// A table file is a container whose payload is 64 bytes: the bits, the width,
// the number of rows and their checksum as little-endian 64-bit integers, and
// zeros. The rows follow the container, so that they can be written in pieces
// and mapped without being read. From 0, each row takes their checksum from `c`
// to `3 * c + XXH3(row)`, modulo 2^64.

struct StoredTable {
  RowFormat format;
  /// `[rows, bytes]` of u8.
  Tensor rows;

  /// Maps the rows privately, or else reads them. Only if it `verifies` does it
  /// test their checksum.
  static Expected<StoredTable> load(StringRef path, bool isMapped,
                                    bool verifies);
};

/// Writes a table file, which appears whole or not at all.
class TableWriter {
public:
  static Expected<std::unique_ptr<TableWriter>> create(StringRef path,
                                                       RowFormat format);
  /// Takes any number of whole rows.
  llvm::Error append(StringRef rows);
  llvm::Error commit();
  void discard() { file->discard(); }

private:
  TableWriter(std::unique_ptr<OutputFile> file, RowFormat format)
      : file(std::move(file)), format(format) {}
  std::string makeHeader() const;

  std::unique_ptr<OutputFile> file;
  RowFormat format;
  uint64_t rowCount = 0, checksum = 0;
};

} // namespace qkit

#endif // QKIT_NUMERICS_TABLEFILE_H
