package cli

import (
	"testing"
	"time"
)

func TestAMomentCoversItsWholeMonthOrDay(t *testing.T) {
	now := time.Date(2028, 3, 31, 12, 0, 0, 0, time.FixedZone("", 2*60*60))
	for text, want := range map[string]string{
		"2028-02":          "2028-02-01 00:00 2028-03-01 00:00",
		"2027-12-31":       "2027-12-31 00:00 2028-01-01 00:00",
		"2028-03-01 14:30": "2028-03-01 14:30 2028-03-01 14:30",
		"30d":              "2028-03-01 12:00 2028-03-01 12:00",
		"2027-02-30":       "",
		"2027-13":          "",
		"03/04/2027":       "",
		"2027":             "",
	} {
		start, end, err := parseMoment(text, now)
		got := start.In(now.Location()).Format(toTheMinute) + " " + end.In(now.Location()).Format(toTheMinute)
		if (err != nil) != (want == "") || err == nil && got != want {
			t.Errorf("%s gives %s and %v", text, got, err)
		}
	}
}
