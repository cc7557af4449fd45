pkg_check_modules(verbs REQUIRED IMPORTED_TARGET GLOBAL libibverbs)
