break launch if base == 20
tbreak program.cu:39
run
continue
info breakpoints
delete
# A function for both sides stops on both.
break square
continue
continue
disable
break launch
ignore 4 1
run
kill
delete
# The runtime is linked statically, and this stops once for each call.
break cudaFree
ignore 5 1
run
next
print base
delete
break plug_in
break plugged
run library $LIBRARY
continue
backtrace
continue
delete
break fill if base == 500
run thread
backtrace 2
delete
# This launch waits for its host thread, which has gone on.
break program.cu:30
run poll
backtrace
continue
