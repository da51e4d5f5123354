package httpapi

import (
	"net/http"
	"slices"

	"forage/api"
)

// codesByStatus gives every error code its HTTP status. Both are promises to the API's clients.
var codesByStatus = map[int][]api.ErrorCode{
	http.StatusBadRequest:   {api.CodeBadRequest, api.CodeBadJob, api.CodeTooManyJobs},
	http.StatusUnauthorized: {api.CodeNotSignedIn},
	http.StatusForbidden:    {api.CodeNotAdmin, api.CodeForbidden, api.CodeNotForTasks, api.CodeAttemptOver},
	http.StatusNotFound: {
		api.CodeNoSuchRoute, api.CodeNoSuchJob, api.CodeNoSuchTask, api.CodeNoSuchData, api.CodeNoSuchSite, api.CodeNoSuchShare,
		api.CodeNoOutputs, api.CodeNoSuchReservation,
	},
	http.StatusConflict: {
		api.CodeDuplicateJob, api.CodeAwaitsFailure, api.CodeCannotRetry, api.CodeStillStopping, api.CodeNotRunning,
		api.CodeCannotChange, api.CodeUploadExpired, api.CodeDataInUse, api.CodeDataSet, api.CodeNotReserved,
	},
	http.StatusGone:                  {api.CodeOutputsGone},
	http.StatusRequestEntityTooLarge: {api.CodeTooLarge},
	http.StatusMisdirectedRequest:    {api.CodeBadHost},
	http.StatusUnprocessableEntity: {
		api.CodeBadUpload, api.CodeNoSiteFits, api.CodeTaskRefused, api.CodeNotMember, api.CodeNotRevoked, api.CodeNotAmended,
		api.CodeNotReloaded,
		api.CodeNoDashboard,
	},
	http.StatusTooManyRequests:     {api.CodeTooManyConnections},
	http.StatusInternalServerError: {api.CodeInternal},
	http.StatusBadGateway:          {api.CodeSiteUnreachable, api.CodeDataDamaged},
	http.StatusServiceUnavailable:  {api.CodeStoreUnreadable, api.CodeUnhealthy, api.CodeStopping, api.CodeHomeAway},
	http.StatusInsufficientStorage: {api.CodeDiskFull, api.CodeCacheFull, api.CodeKeepsTooMuch},
}

func statusOf(code api.ErrorCode) int {
	for status, codes := range codesByStatus {
		if slices.Contains(codes, code) {
			return status
		}
	}
	return http.StatusInternalServerError
}
