set(LLVM_TARGET_DEFINITIONS QkitOps.td)
mlir_tablegen(QkitDialect.h.inc -gen-dialect-decls -dialect=qkit)
mlir_tablegen(QkitDialect.cpp.inc -gen-dialect-defs -dialect=qkit)
mlir_tablegen(QkitOps.h.inc -gen-op-decls)
mlir_tablegen(QkitOps.cpp.inc -gen-op-defs)
mlir_tablegen(QkitDialect.md -gen-dialect-doc -dialect=qkit)

set(LLVM_TARGET_DEFINITIONS QkitAttrs.td)
mlir_tablegen(QkitEnums.h.inc -gen-enum-decls)
mlir_tablegen(QkitEnums.cpp.inc -gen-enum-defs)
mlir_tablegen(QkitAttrs.h.inc -gen-attrdef-decls -attrdefs-dialect=qkit)
mlir_tablegen(QkitAttrs.cpp.inc -gen-attrdef-defs -attrdefs-dialect=qkit)

set(LLVM_TARGET_DEFINITIONS QkitInterfaces.td)
mlir_tablegen(QkitInterfaces.h.inc -gen-op-interface-decls)
mlir_tablegen(QkitInterfaces.cpp.inc -gen-op-interface-defs)

add_public_tablegen_target(QkitIRIncGen)
