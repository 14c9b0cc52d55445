<?php
// Prints the rows of each console command that follows the URL, twice. PDO closes its statements by DEALLOCATE.
$url = parse_url($argv[1]);
$console = new PDO("pgsql:host=$url[host];port=$url[port];dbname=" . substr($url["path"], 1), $url["user"], $url["pass"]);
foreach (array_slice($argv, 2) as $command) {
    foreach ([1, 2] as $_) {
        foreach ($console->query($command, PDO::FETCH_NUM) as $row) {
            echo implode("|", array_map(fn ($value) => $value ?? "null", $row)), "\n";
        }
    }
}
