module policy

go 1.21
