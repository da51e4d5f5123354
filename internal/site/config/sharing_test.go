package config

import (
	"slices"
	"strings"
	"testing"
	"time"

	"forage/internal/owner"
	"forage/internal/site/tomlfile"
)

func TestHours(t *testing.T) {
	for text, want := range map[string][]Window{
		"Sat-Sun": {{From: 5 * day, Until: 6 * day}, {From: 6 * day, Until: 7 * day}},
		"sunday–MON 9:30-17:00": {
			{From: 6*day + 570*time.Minute, Until: 6*day + 17*time.Hour},
			{From: 570 * time.Minute, Until: 17 * time.Hour},
		},
		"Fri 18:00-08:00": {{From: 4*day + 18*time.Hour, Until: 5*day + 8*time.Hour}},
	} {
		if got, err := parseHours(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "weekend", "S", "9-17", "Mon 9:00", "25:00-26:00", "8:00-8:00", "Mon Tue Wed", "Mon,Wed"} {
		if got, err := parseHours(text); err == nil {
			t.Errorf("%q gives %v", text, got)
		}
	}
	if got := owner.TimeOfWeek(time.Date(2024, 1, 2, 3, 4, 5, 0, time.UTC)); got != day+184*time.Minute {
		t.Errorf("a Tuesday at 03:04 is %v into the week", got)
	}
}

func TestSharingFaultsHaveALine(t *testing.T) {
	const rule = "[[rule]]\naction = \"allow\"\n"
	for text, want := range map[string]string{
		rule + rule + `users = ["ann"]`:             `:5: rule.2.users has "ann", which is not of the form user@site`,
		rule + `organisations = ["bio"]`:            ":3: rule.1.organisations",
		rule + `when = "usr == 'x'"`:                ":3: rule.1.when is wrong",
		rule + `accounts = ["root"]`:                ":3: rule.1.accounts",
		rule + `site = ["north"]`:                   ":3: unknown key rule.site",
		"[[rule]]\nsites = [\"north\"]":             ":1: rule.1.action",
		"[[limit]]\nsite = \"a\"\nuser = \"b@a\"":   ":2: limit.1.site or organisation",
		"[[limit]]\nuser = \"b@a\"\nshare = 2":      ":3: limit.1.share",
		"[lending]\nhours = [\"nights\"]":           ":2: lending.hours",
		"[jobs]\nsites = [\"north, south\"]":        ":2: jobs.sites",
		"[[organisation]]\nname = \"with,a comma\"": ":2: organisation.1.name",
	} {
		if err := tomlfile.Decode("f", []byte(text), Default()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: want %q, got %v", text, want, err)
		}
	}
}
