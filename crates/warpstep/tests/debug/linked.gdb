break bump
run
cuda thread 1
backtrace
print counter + step * times
up
print counter
down
finish
continue
