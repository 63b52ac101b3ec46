break clang.cu:25 if i == 2 && result.weight > tile[i]
run
delete
watch k
continue
continue
who-wrote result.weight
who-wrote tile[3]
who-wrote out[i]
who-wrote k
reverse-continue
delete
reverse-next 3
reverse-step 2
reverse-finish
awatch tile[1]
continue
delete
continue
