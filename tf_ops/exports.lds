{
  global: KerasScan*;
  local: *;
};
