# A stop is a block's, so it is blocks that are counted.
break 56
ignore 1 2
info breakpoints
run branches
print k
continue 3
print k
print blockIdx.x
ignore 1 0
ignore 1
ignore 9 1
# An ignored breakpoint doesn't end a step.
delete
tbreak 38
run calls
break widen
ignore 3 1
next
info breakpoints
continue 2
delete
# A list that resumes the program ends there.
break 41 if threadIdx.x == 5
commands
  silent
  printf "block %u: b = %d, c = %.1f, %s%%\n", blockIdx.x, b, c, range
  continue
  echo never\n
  end
info breakpoints
run calls
commands 4
  print nonsense
  echo never\n
  end
run calls
commands 4
  end
continue
delete
commands
# dprintf prints in every thread, during a step too.
dprintf widen,"centre %3d of block %d\n", centre, blockIdx.x
condition 5 centre % 64 > 61
info breakpoints
ignore 5 1
run calls
condition 5 centre < 2
tbreak 38
run calls
next
printf "%5.2f|%-4x|%c|%s|%lld\n", 1, 255, 'a' + 1, "a, b", 1LL << 40
dprintf 41,"%d\n", nonsense
dprintf 41
printf "%d %d\n", 1
printf "%n", 1
printf "open
delete
# Each launch stops at its start.
set cuda break_on_launch application
run twice
info breakpoints
continue
set cuda break_on_launch none
continue
set cuda break_on_launch sometimes
